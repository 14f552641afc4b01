; Steps that read arrays. They agree only to what binding.py accepts for 32-bit addresses, and to no empty array.

; Fills an %Array from a NumPy array that has `dtype` and `rank`, and the flags `wanted` among `mask`.
define i1 @ndarray(ptr %frame, ptr %source, ptr %array, ptr %dtype, i64 %rank, i64 %mask, i64 %wanted) {
  %object = load ptr, ptr %source
  %descr.at = getelementptr %NumPy, ptr %object, i32 0, i32 6
  %descr = load ptr, ptr %descr.at
  %equal = call i32 @PyObject_RichCompareBool(ptr %descr, ptr %dtype, i32 2)  ; 2: Py_EQ
  %fields = load %NumPy, ptr %object
  %data = extractvalue %NumPy %fields, 1
  %nd = extractvalue %NumPy %fields, 2
  %shape = extractvalue %NumPy %fields, 3
  %strides = extractvalue %NumPy %fields, 4
  %flags = extractvalue %NumPy %fields, 7
  call void @fill_array(ptr %array, ptr %data, ptr %shape, ptr %strides, i64 1)
  %right.type = icmp eq i32 %equal, 1
  %axes = zext i32 %nd to i64
  %right.rank = icmp eq i64 %axes, %rank
  %all.flags = zext i32 %flags to i64
  %some.flags = and i64 %all.flags, %mask
  %right.flags = icmp eq i64 %some.flags, %wanted
  %right.kind = and i1 %right.type, %right.rank
  %agreed = and i1 %right.kind, %right.flags
  ret i1 %agreed
}

; The same for a tensor, through `export`: dltensor_from_py_object_no_sync of DLPack's exchange API.
; `place` is DLPack's device: its type, and its number in the upper half.
define i1 @tensor(ptr %frame, ptr %source, ptr %array, ptr %export, i64 %dtype, i64 %rank, i64 %size, i64 %place) {
  %tensor = alloca %DLTensor
  %object = load ptr, ptr %source
  %status = call i32 %export(ptr %object, ptr %tensor)
  %exported = icmp eq i32 %status, 0
  br i1 %exported, label %read, label %no
read:
  %fields = load %DLTensor, ptr %tensor
  %base = extractvalue %DLTensor %fields, 0
  %device = extractvalue %DLTensor %fields, 1
  %nd = extractvalue %DLTensor %fields, 2
  %code = extractvalue %DLTensor %fields, 3
  %shape = extractvalue %DLTensor %fields, 4
  %strides = extractvalue %DLTensor %fields, 5
  %offset = extractvalue %DLTensor %fields, 6
  %data = getelementptr i8, ptr %base, i64 %offset
  call void @fill_array(ptr %array, ptr %data, ptr %shape, ptr %strides, i64 %size)
  %has.memory = icmp ne ptr %base, null
  %right.device = icmp eq i64 %device, %place
  %type = zext i32 %code to i64
  %right.type = icmp eq i64 %type, %dtype
  %axes = zext i32 %nd to i64
  %right.rank = icmp eq i64 %axes, %rank
  %right.place = and i1 %has.memory, %right.device
  %right.kind = and i1 %right.type, %right.rank
  %agreed = and i1 %right.place, %right.kind
  ret i1 %agreed
no:
  ret i1 false
}

; A tensor whose storage was freed, as sharded training does, has its offset for an address. Only a low address
; can be that, so `storage_offset` is seldom called.
define i1 @has_storage(ptr %frame, ptr %source, ptr %array, ptr %storage_offset, i64 %size) {
  %address = load i64, ptr %array
  %low = icmp ult i64 %address, u0x10000000000
  br i1 %low, label %ask, label %yes
ask:
  %object = load ptr, ptr %source
  %answer = call ptr @PyObject_CallOneArg(ptr %storage_offset, ptr %object)
  %raised = icmp eq ptr %answer, null
  br i1 %raised, label %no, label %compare
compare:
  %elements = call i64 @PyLong_AsLongLong(ptr %answer)
  call void @Py_DecRef(ptr %answer)
  %offset = mul i64 %elements, %size
  %agreed = icmp ugt i64 %address, %offset
  ret i1 %agreed
yes:
  ret i1 true
no:
  ret i1 false
}

define internal void @fill_array(ptr %array, ptr %data, ptr %shape, ptr %strides, i64 %scale) {
  %with.data = insertvalue %Array zeroinitializer, ptr %data, 0
  %with.shape = insertvalue %Array %with.data, ptr %shape, 1
  %with.strides = insertvalue %Array %with.shape, ptr %strides, 2
  %filled = insertvalue %Array %with.strides, i64 %scale, 3
  store %Array %filled, ptr %array
  ret void
}

; Whether an %Array of `rank` axes has exactly the shape, and then the strides, that `expected` holds.
define i1 @laid_out(ptr %frame, ptr %array, ptr %target, ptr %expected, i64 %rank) {
entry:
  %fields = load %Array, ptr %array
  %shape = extractvalue %Array %fields, 1
  %strides = extractvalue %Array %fields, 2
  br label %next
next:
  %axis = phi i64 [ 0, %entry ], [ %axis.next, %compare ]
  %ended = icmp eq i64 %axis, %rank
  br i1 %ended, label %leave, label %compare
compare:
  %extent.at = getelementptr i64, ptr %shape, i64 %axis
  %extent = load i64, ptr %extent.at
  %stride.at = getelementptr i64, ptr %strides, i64 %axis
  %stride = load i64, ptr %stride.at
  %old.extent.at = getelementptr i64, ptr %expected, i64 %axis
  %old.extent = load i64, ptr %old.extent.at
  %old.stride.at = getelementptr i64, ptr %old.extent.at, i64 %rank
  %old.stride = load i64, ptr %old.stride.at
  %same.extent = icmp eq i64 %extent, %old.extent
  %same.stride = icmp eq i64 %stride, %old.stride
  %same = and i1 %same.extent, %same.stride
  %axis.next = add i64 %axis, 1
  br i1 %same, label %next, label %leave
leave:
  ret i1 %ended
}

; Writes the shape and then the strides, in elements of `size` bytes, as i32; finds the array's address range.
define i1 @measure(ptr %frame, ptr %array, ptr %metadata, i64 %rank, i64 %size, i64 %address.mask, i64 %buffer.offset) {
entry:
  %fields = load %Array, ptr %array
  %data = extractvalue %Array %fields, 0
  %shape = extractvalue %Array %fields, 1
  %strides = extractvalue %Array %fields, 2
  %scale = extractvalue %Array %fields, 3
  %buffer = getelementptr i8, ptr %frame, i64 %buffer.offset
  store ptr %data, ptr %buffer
  %address = ptrtoint ptr %data to i64
  %end = add i64 %address, %size
  %size32 = trunc i64 %size to i32
  br label %next
next:
  %axis = phi i64 [ 0, %entry ], [ %axis.next, %write ]
  %low = phi i64 [ %address, %entry ], [ %low.next, %write ]
  %high = phi i64 [ %end, %entry ], [ %high.next, %write ]
  %span = sub i64 %high, %low
  %near = icmp ule i64 %span, 2147483648
  %more = icmp slt i64 %axis, %rank
  %go.on = and i1 %near, %more
  br i1 %go.on, label %read, label %finish
read:
  %extent.at = getelementptr i64, ptr %shape, i64 %axis
  %extent = load i64, ptr %extent.at
  %stride.at = getelementptr i64, ptr %strides, i64 %axis
  %stride = load i64, ptr %stride.at
  %bytes = mul i64 %stride, %scale
  %last = sub i64 %extent, 1
  %extent.fits = icmp ult i64 %last, 2147483647
  %biased = add i64 %bytes, 2147483647
  %stride.fits = icmp ult i64 %biased, 4294967295
  %fits = and i1 %extent.fits, %stride.fits
  br i1 %fits, label %divide, label %no
divide:
  %bytes32 = trunc i64 %bytes to i32
  %elements = sdiv i32 %bytes32, %size32
  %again = mul i32 %elements, %size32
  %whole = icmp eq i32 %again, %bytes32
  br i1 %whole, label %write, label %no
write:
  %extent32 = trunc i64 %extent to i32
  %extent.to = getelementptr i32, ptr %metadata, i64 %axis
  store i32 %extent32, ptr %extent.to
  %stride.to = getelementptr i32, ptr %extent.to, i64 %rank
  store i32 %elements, ptr %stride.to
  %reach = mul i64 %last, %bytes
  %down = call i64 @llvm.smin.i64(i64 %reach, i64 0)
  %up = call i64 @llvm.smax.i64(i64 %reach, i64 0)
  %low.next = add i64 %low, %down
  %high.next = add i64 %high, %up
  %axis.next = add i64 %axis, 1
  br label %next
finish:
  %low.at = getelementptr %Array, ptr %array, i32 0, i32 4
  store i64 %low, ptr %low.at
  %high.at = getelementptr %Array, ptr %array, i32 0, i32 5
  store i64 %high, ptr %high.at
  %misalignment = and i64 %address, %address.mask
  %aligned = icmp eq i64 %misalignment, 0
  %agreed = and i1 %near, %aligned
  ret i1 %agreed
no:
  ret i1 false
}

; Whether a measured last axis has unit stride exactly if `wanted`, and holds whole vectors of `lanes` within
; an extent of at most `longest`.
define i1 @last_axis(ptr %frame, ptr %extent.at, ptr %stride.at, i64 %wanted, i64 %lanes, i64 %longest) {
  %extent = load i32, ptr %extent.at
  %stride = load i32, ptr %stride.at
  %single = icmp eq i32 %extent, 1
  %adjacent = icmp eq i32 %stride, 1
  %unit = or i1 %single, %adjacent
  %promised = icmp ne i64 %wanted, 0
  %as.promised = icmp eq i1 %unit, %promised
  %lanes32 = trunc i64 %lanes to i32
  %left.over = urem i32 %extent, %lanes32
  %whole = icmp eq i32 %left.over, 0
  %extent64 = zext i32 %extent to i64
  %short = icmp ule i64 %extent64, %longest
  %fits = and i1 %whole, %short
  %agreed = and i1 %as.promised, %fits
  ret i1 %agreed
}

; Whether a measured stride is a multiple of `alignment` bytes, a power of two.
define i1 @row_aligned(ptr %frame, ptr %stride.at, ptr %target, i64 %size, i64 %alignment) {
  %stride = load i32, ptr %stride.at
  %elements = sext i32 %stride to i64
  %bytes = mul i64 %elements, %size
  %mask = sub i64 %alignment, 1
  %misalignment = and i64 %bytes, %mask
  %agreed = icmp eq i64 %misalignment, 0
  ret i1 %agreed
}

; Whether the address ranges of two measured arrays meet exactly if `wanted`.
define i1 @overlap(ptr %frame, ptr %first.at, ptr %second.at, i64 %wanted) {
  %first = load %Array, ptr %first.at
  %second = load %Array, ptr %second.at
  %first.low = extractvalue %Array %first, 4
  %first.high = extractvalue %Array %first, 5
  %second.low = extractvalue %Array %second, 4
  %second.high = extractvalue %Array %second, 5
  %starts.before = icmp ult i64 %first.low, %second.high
  %ends.after = icmp ult i64 %second.low, %first.high
  %meet = and i1 %starts.before, %ends.after
  %expected = icmp ne i64 %wanted, 0
  %agreed = icmp eq i1 %meet, %expected
  ret i1 %agreed
}
