; A kernel's exported function. A small launch runs right here, on the stack; any other goes to the runtime.

define i32 @$SYMBOL(ptr %buffers, ptr %info, ptr %cubes, ptr %fault, ptr %options) nounwind {
  %launch = alloca [$SMALL_LAUNCH_BYTES x i8], align 8
  %scratch = alloca [$STACK_SCRATCH x i8], align 64
  store i64 0, ptr %fault
  %y_field = getelementptr i64, ptr %cubes, i64 1
  %z_field = getelementptr i64, ptr %cubes, i64 2
  %x = load i64, ptr %cubes
  %y = load i64, ptr %y_field
  %z = load i64, ptr %z_field
  %layer = mul i64 %x, %y
  %total = mul i64 %layer, %z
  %last = sub i64 %total, 1 ; wraps for an empty launch
  $IS_SMALL ; defines %few
  %schedule = load i32, ptr %options->schedule
  %asks_team = icmp eq i32 %schedule, $TEAM
  %gets_team = and i1 %asks_team, $HAS_TEAM
  %alone = select i1 %gets_team, i1 false, i1 %few
  br i1 %alone, label %check_mode, label %large
check_mode:
  %mode = call i64 @float_mode()
  %usual = icmp eq i64 %mode, 0
  br i1 %usual, label %small, label %large
small:
  store i32 0, ptr %launch->stop
  store i32 0, ptr %launch->printing
  store ptr %fault, ptr %launch->fault
  store ptr %options, ptr %launch->options
  call void $SMALL_ENTRY(ptr %buffers, ptr %info, ptr %cubes, ptr %launch, ptr %scratch, i64 0, i64 %total,
                         ptr null, i64 0, i64 1) noinline
  %stop = load i32, ptr %launch->stop
  ret i32 %stop
large:
  %status = call i32 @cube_launch(ptr @$SYMBOL.plan, ptr %buffers, ptr %info, ptr %cubes, i64 %total,
                                  ptr %fault, ptr %options)
  ret i32 %status
}
