; The warm launch: one Python function, in native code, that serves every kernel.
;
; It runs plans. A plan is a list of steps which check that a call is like one that the Python path has already
; launched, copy its arguments into a frame, and call the kernel. Any step may say no. The next plan is then
; tried, and after the last the Python path, which alone explains errors. plan.py writes the plans.
; Those of by_layout.py call no kernel, and give an object instead.
;
; Every step is `i1 step(ptr frame, ptr source, ptr target, up to six words)`. Source and target point into the frame.

%Step = type { ptr, i64, i64, [6 x i64] }  ; the function, the offsets of source and target, the words

%Frame = type {
  ptr,         ; a list of the objects that steps have fetched, or null
  i64,         ; nonzero once the kernel has been called
  i64,         ; the number of positional arguments
  ptr,         ; the tuple of keywords, or null
  ptr,         ; what the call gives: None, unless a step sets it
  [1019 x ptr] ; the arguments, the grid first; then whatever the plan puts there
}

%Array = type { ptr, ptr, ptr, i64, i64, i64 }  ; element zero, shape, strides, bytes in a stride of 1, low, high

%Object = type { i64, ptr }                                      ; PyObject: count, type
%NumPy = type { %Object, ptr, i32, ptr, ptr, ptr, ptr, i32 }     ; data, nd, dimensions, strides, base, descr, flags
%DLTensor = type { ptr, i64, i32, i32, ptr, ptr, i64 }           ; data, device, ndim, dtype, shape, strides, offset

; `state` is the list [tuple of plans, Python path, bytearray]. A plan is a tuple that starts with its steps, as bytes.
; The bytearray holds the index of the plan that agreed last. The search starts there and goes on to those made after
; it, which come before it, so a program that repeats a sequence of calls finds each at the first or second try.
define ptr @dispatch(ptr %state, ptr %arguments, i64 %positional, ptr %keywords) {
entry:
  %frame = alloca %Frame, align 16
  store { ptr, i64 } zeroinitializer, ptr %frame
  %started.at = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %positional.at = getelementptr %Frame, ptr %frame, i32 0, i32 2
  store i64 %positional, ptr %positional.at
  %keywords.at = getelementptr %Frame, ptr %frame, i32 0, i32 3
  store ptr %keywords, ptr %keywords.at
  %outcome.at = getelementptr %Frame, ptr %frame, i32 0, i32 4
  store ptr @_Py_NoneStruct, ptr %outcome.at
  ; While this runs, another thread may drop the state, or replace the plans, which own the kernel's code.
  call void @Py_IncRef(ptr %state)
  %plans = call ptr @PyList_GetItem(ptr %state, i64 0)
  call void @Py_IncRef(ptr %plans)
  %plan.count = call i64 @PyTuple_Size(ptr %plans)
  %memory = call ptr @PyList_GetItem(ptr %state, i64 2)
  %latest.at = call ptr @PyByteArray_AsString(ptr %memory)
  %latest = load i64, ptr %latest.at
  %no.keywords = icmp eq ptr %keywords, null
  br i1 %no.keywords, label %counted, label %count
count:
  %named = call i64 @PyTuple_Size(ptr %keywords)
  %with.named = add i64 %positional, %named
  br label %counted
counted:
  %given = phi i64 [ %positional, %entry ], [ %with.named, %count ]
  %fits = icmp ule i64 %given, 1019
  br i1 %fits, label %copy, label %python
copy:
  %slots = getelementptr %Frame, ptr %frame, i32 0, i32 5
  %bytes = shl i64 %given, 3
  call ptr @memcpy(ptr %slots, ptr %arguments, i64 %bytes)
  br label %next
next:
  %tries = phi i64 [ 0, %copy ], [ %tries.next, %forgive ]
  %tries.next = add i64 %tries, 1
  %more = icmp slt i64 %tries, %plan.count
  br i1 %more, label %try, label %python
try:
  %before = sub i64 %latest, %tries
  %wraps = icmp slt i64 %before, 0
  %wrapped = add i64 %before, %plan.count
  %index = select i1 %wraps, i64 %wrapped, i64 %before
  %plan = call ptr @PyTuple_GetItem(ptr %plans, i64 %index)
  %step.bytes = call ptr @PyTuple_GetItem(ptr %plan, i64 0)
  %steps = call ptr @PyBytes_AsString(ptr %step.bytes)
  %done = call i1 @run(ptr %frame, ptr %steps)
  br i1 %done, label %launched, label %refused
refused:
  %started = load i64, ptr %started.at
  %faulted = icmp ne i64 %started, 0
  br i1 %faulted, label %leave, label %forgive
forgive:
  %forgiven = call i1 @forgive_error()
  br i1 %forgiven, label %next, label %leave
launched:
  store i64 %index, ptr %latest.at
  %outcome = load ptr, ptr %outcome.at
  call void @Py_IncRef(ptr %outcome)
  br label %leave
python:
  %path = call ptr @PyList_GetItem(ptr %state, i64 1)
  %answer = call ptr @PyObject_Vectorcall(ptr %path, ptr %arguments, i64 %positional, ptr %keywords)
  br label %leave
leave:
  %result = phi ptr [ %outcome, %launched ], [ %answer, %python ], [ null, %refused ], [ null, %forgive ]
  %fetched = load ptr, ptr %frame
  call void @Py_DecRef(ptr %fetched)
  call void @Py_DecRef(ptr %plans)
  call void @Py_DecRef(ptr %state)
  ret ptr %result
}

; Whether every step agreed. A null function ends the list.
define internal i1 @run(ptr %frame, ptr %steps) {
entry:
  br label %next
next:
  %at = phi ptr [ %steps, %entry ], [ %following, %take ]
  %function = load ptr, ptr %at
  %ended = icmp eq ptr %function, null
  br i1 %ended, label %yes, label %take
take:
  %step = load %Step, ptr %at
  %following = getelementptr %Step, ptr %at, i64 1
  %source.offset = extractvalue %Step %step, 1
  %target.offset = extractvalue %Step %step, 2
  %source = getelementptr i8, ptr %frame, i64 %source.offset
  %target = getelementptr i8, ptr %frame, i64 %target.offset
  %a = extractvalue %Step %step, 3, 0
  %b = extractvalue %Step %step, 3, 1
  %c = extractvalue %Step %step, 3, 2
  %d = extractvalue %Step %step, 3, 3
  %e = extractvalue %Step %step, 3, 4
  %f = extractvalue %Step %step, 3, 5
  %agreed = call i1 %function(ptr %frame, ptr %source, ptr %target, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f)
  br i1 %agreed, label %next, label %no
yes:
  ret i1 true
no:
  ret i1 false
}

; Drops an error that a step left, for the Python path will meet it again. False for Ctrl-C and its kin, which stay.
define internal i1 @forgive_error() {
  %error = call ptr @PyErr_Occurred()
  %none = icmp eq ptr %error, null
  br i1 %none, label %yes, label %look
look:
  %exception = load ptr, ptr @PyExc_Exception
  %matches = call i32 @PyErr_ExceptionMatches(ptr %exception)
  %ordinary = icmp ne i32 %matches, 0
  br i1 %ordinary, label %clear, label %no
clear:
  call void @PyErr_Clear()
  br label %yes
yes:
  ret i1 true
no:
  ret i1 false
}

; Cubes from `least` to `most` in all. Each count is below 2**31, so only the second product can overflow.
define i1 @cubes_within(ptr %frame, ptr %cubes, ptr %total.at, i64 %least, i64 %most) {
  %counts = load [3 x i64], ptr %cubes
  %x = extractvalue [3 x i64] %counts, 0
  %y = extractvalue [3 x i64] %counts, 1
  %z = extractvalue [3 x i64] %counts, 2
  %layer = mul i64 %x, %y
  %total = mul i64 %layer, %z
  store i64 %total, ptr %total.at
  %layer.fits = icmp sle i64 %layer, %most
  %enough = icmp sge i64 %total, %least
  %few = icmp sle i64 %total, %most
  %within = and i1 %enough, %few
  %agreed = and i1 %within, %layer.fits
  ret i1 %agreed
}

; The last step. `grid` holds the three cube counts and their product. `fail` raises the error for a status.
define i1 @launch(ptr %frame, ptr %grid, ptr %buffers, ptr %kernel, i64 %info.offset, ptr %options,
                  i64 %small.cubes, ptr %fail) {
  %fault = alloca [5 x i64]
  store [5 x i64] zeroinitializer, ptr %fault
  %started.at = getelementptr %Frame, ptr %frame, i32 0, i32 1
  store i64 1, ptr %started.at
  %info = getelementptr i8, ptr %frame, i64 %info.offset
  %total.at = getelementptr i64, ptr %grid, i64 3
  %total = load i64, ptr %total.at
  %small = icmp sle i64 %total, %small.cubes
  br i1 %small, label %holding, label %releasing
holding:
  %held = call i32 %kernel(ptr %buffers, ptr %info, ptr %grid, ptr %fault, ptr %options)
  br label %returned
releasing:
  %thread = call ptr @PyEval_SaveThread()
  %released = call i32 %kernel(ptr %buffers, ptr %info, ptr %grid, ptr %fault, ptr %options)
  call void @PyEval_RestoreThread(ptr %thread)
  br label %returned
returned:
  %status = phi i32 [ %held, %holding ], [ %released, %releasing ]
  %done = icmp eq i32 %status, 0
  br i1 %done, label %yes, label %failed
failed:
  ; The addresses stay valid while `fail` reads them.
  call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %fail, ptr @failure.format, i32 %status, ptr %grid, ptr %fault)
  ret i1 false
yes:
  ret i1 true
}

@failure.format = private constant [4 x i8] c"iKK\00"
