; The way from Python into machine code, and back for signal handlers. entry.py fills in each $$name,
; and appends the system's functions, from parallgo/base/system/machine_code.py.

; A thread's state. It lies just above the stack that the thread runs kernels on.
%State = type {
  ptr,      ; 0: the top of the unused part of the thread's own stack
  i64,      ; 1: when signals are next checked, in nanoseconds; 0 until a poll sets it
  i32,      ; 2: whether a handler has raised
  [3 x ptr] ; 3: that exception, as PyErr_Fetch gives it
}

@main_thread = global i64 0
@running_handlers = global i64 0

; Calls a function on this thread's kernel stack. If the result is not 0, call `raise_error`.
define i32 @enter(ptr %function, ptr %a, ptr %b, ptr %c, ptr %d, ptr %e, ptr %f, ptr %g) {
start:
  %known = call ptr @get_thread_local()
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %map, label %run
map:
  %low = call ptr @map_stack(i64 $mapped_bytes, i64 $guard_bytes)
  %failed = icmp eq ptr %low, null
  br i1 %failed, label %no_memory, label %mapped
no_memory:
  ret i32 1
mapped:
  %new = getelementptr i8, ptr %low, i64 $stack_bytes
  call void @set_thread_local(ptr %new)
  br label %run
run:
  %state = phi ptr [%known, %start], [%new, %mapped]
  %due = getelementptr %State, ptr %state, i32 0, i32 1
  %raised = getelementptr %State, ptr %state, i32 0, i32 2
  store i64 0, ptr %due
  store i32 0, ptr %raised
  call void @on_stack(ptr %state, ptr %state, ptr %function, ptr %a, ptr %b, ptr %c, ptr %d, ptr %e, ptr %f, ptr %g)
  %result = load i32, ptr %raised
  ret i32 %result
}

; Calls the function in a record's second word with that record. ctypes is quicker with one argument.
define i32 @run(ptr %record) {
  %word = getelementptr ptr, ptr %record, i64 1
  %function = load ptr, ptr %word
  %result = call i32 @enter(ptr %function, ptr %record, ptr null, ptr null, ptr null, ptr null, ptr null, ptr null)
  ret i32 %result
}

; Needs the GIL.
define void @raise_error() {
  %state = call ptr @get_thread_local()
  %has_none = icmp eq ptr %state, null
  br i1 %has_none, label %no_memory, label %restore
no_memory:
  call ptr @PyErr_NoMemory()
  ret void
restore:
  %place = getelementptr %State, ptr %state, i32 0, i32 3
  %parts = load [3 x ptr], ptr %place
  %type = extractvalue [3 x ptr] %parts, 0
  %value = extractvalue [3 x ptr] %parts, 1
  %traceback = extractvalue [3 x ptr] %parts, 2
  call void @PyErr_Restore(ptr %type, ptr %value, ptr %traceback)
  ret void
}

; `poll_signals`, for a loop that is to keep its values in registers.
define preserve_allcc void @poll_from_loop(ptr %record) "target-features"="$features" {
  notail call void @poll_signals(ptr %record) noinline
  ret void
}

; On the main thread, runs Python's signal handlers now and then. If one raises, it sets the first
; word of the launch's record, which stops the launch.
define void @poll_signals(ptr %record) {
start:
  %unused = alloca ptr
  %stopped = load atomic i64, ptr %record monotonic, align 8
  %is_running = icmp eq i64 %stopped, 0
  %thread = call i64 @thread_id()
  %main = load i64, ptr @main_thread
  %is_main = icmp eq i64 %thread, %main
  %may_check = and i1 %is_running, %is_main
  br i1 %may_check, label %clock, label %done
clock:
  %now = call i64 @monotonic_nanoseconds()
  %state = call ptr @get_thread_local()
  %place = getelementptr %State, ptr %state, i32 0, i32 1
  %due = load i64, ptr %place
  %is_unset = icmp eq i64 %due, 0
  br i1 %is_unset, label %set, label %compare
set:
  %later = add i64 %now, $interval
  store i64 %later, ptr %place
  br label %done
compare:
  %is_due = icmp sge i64 %now, %due
  br i1 %is_due, label %check, label %done
check:
  store i64 0, ptr %place
  ; Python checks its depth against the thread's own stack, and so must run there.
  %own = load ptr, ptr %state
  call void @on_stack(ptr %own, ptr %unused, ptr @run_handlers, ptr %state, ptr %record, ptr null, ptr null, ptr null, ptr null, ptr null)
  br label %done
done:
  ret void
}

define internal void @run_handlers(ptr %state, ptr %record, ptr %c, ptr %d, ptr %e, ptr %f, ptr %g) {
start:
  ; This stack is in use, so a call that a handler makes maps another.
  call void @set_thread_local(ptr null)
  %gil = call i32 @PyGILState_Ensure()
  atomicrmw add ptr @running_handlers, i64 1 monotonic
  %status = call i32 @PyErr_CheckSignals()
  atomicrmw sub ptr @running_handlers, i64 1 monotonic
  %has_raised = icmp ne i32 %status, 0
  br i1 %has_raised, label %stop, label %leave
stop:
  %raised = getelementptr %State, ptr %state, i32 0, i32 2
  %type = getelementptr %State, ptr %state, i32 0, i32 3, i32 0
  %value = getelementptr %State, ptr %state, i32 0, i32 3, i32 1
  %traceback = getelementptr %State, ptr %state, i32 0, i32 3, i32 2
  call void @PyErr_Fetch(ptr %type, ptr %value, ptr %traceback)
  store i32 1, ptr %raised
  store atomic i64 1, ptr %record seq_cst, align 8
  br label %leave
leave:
  call void @PyGILState_Release(i32 %gil)
  %other = call ptr @get_thread_local()
  call void @set_thread_local(ptr %state)
  %has_other = icmp ne ptr %other, null
  br i1 %has_other, label %unmap, label %done
unmap:
  call void @free_state(ptr %other)
  br label %done
done:
  ret void
}

; Calls a function with the stack pointer at `top`, and first stores the old one at `old`.
define internal void @on_stack(ptr %top, ptr %old, ptr %function, ptr %a, ptr %b, ptr %c, ptr %d, ptr %e, ptr %f, ptr %g) noinline optnone {
  ; A frame of unknown size is addressed through the frame pointer, and not the stack pointer.
  %address = ptrtoint ptr %top to i64
  %unknown = and i64 %address, 16
  %padding = alloca i8, i64 %unknown, align 16
  store volatile ptr %padding, ptr %old
  %saved = call ptr @llvm.stacksave.p0()
  store volatile ptr %saved, ptr %old
  call void @llvm.stackrestore.p0(ptr %top)
  call void %function(ptr %a, ptr %b, ptr %c, ptr %d, ptr %e, ptr %f, ptr %g)
  call void @llvm.stackrestore.p0(ptr %saved)
  ret void
}

; Call it once, first. Gives 0, or the number of an error.
define i32 @initialize() {
  %status = call i32 @create_thread_local(ptr @free_state)
  ret i32 %status
}

define internal void @free_state(ptr %state) {
  %low = getelementptr i8, ptr %state, i64 -$stack_bytes
  call void @unmap_stack(ptr %low, i64 $mapped_bytes)
  ret void
}

declare ptr @llvm.stacksave.p0()
declare void @llvm.stackrestore.p0(ptr)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare ptr @PyErr_NoMemory()
declare void @PyErr_Restore(ptr, ptr, ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
