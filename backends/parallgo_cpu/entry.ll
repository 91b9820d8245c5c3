; The way from Python into machine code, and back for signal handlers. entry.py fills in each $$name.

; A thread's state. It lies just above the stack that the thread runs kernels on.
%State = type {
  ptr,      ; 0: the top of the unused part of the thread's own stack
  i64,      ; 1: when signals are next checked, in nanoseconds; 0 until a poll sets it
  i32,      ; 2: whether a handler has raised
  [3 x ptr] ; 3: that exception, as PyErr_Fetch gives it
}

@key = global i64 0
@main_thread = global i64 0
@running_handlers = global i64 0

; Calls a function on this thread's kernel stack. If the result is not 0, call `raise_error`.
define i32 @enter(ptr %function, ptr %a, ptr %b, ptr %c, ptr %d, ptr %e, ptr %f, ptr %g) {
start:
  %known = call ptr @own_state()
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %map, label %run
map:
  %low = call ptr @mmap(ptr null, i64 $mapped_bytes, i32 $protection, i32 $flags, i32 -1, i64 0)
  %failed = icmp eq ptr %low, inttoptr (i64 -1 to ptr)
  br i1 %failed, label %no_memory, label %guard
no_memory:
  ret i32 1
guard:
  call i32 @mprotect(ptr %low, i64 $guard_bytes, i32 0)
  %new = getelementptr i8, ptr %low, i64 $stack_bytes
  call void @set_own_state(ptr %new)
  br label %run
run:
  %state = phi ptr [%known, %start], [%new, %guard]
  %due = getelementptr %State, ptr %state, i32 0, i32 1
  %raised = getelementptr %State, ptr %state, i32 0, i32 2
  store i64 0, ptr %due
  store i32 0, ptr %raised
  call void @on_stack(ptr %state, ptr %state, ptr %function, ptr %a, ptr %b, ptr %c, ptr %d, ptr %e, ptr %f, ptr %g)
  %result = load i32, ptr %raised
  ret i32 %result
}

; `enter` for the function in a record's second word, which spares ctypes an argument.
define i32 @run(ptr %record) {
  %word = getelementptr ptr, ptr %record, i64 1
  %function = load ptr, ptr %word
  %result = call i32 @enter(ptr %function, ptr %record, ptr null, ptr null, ptr null, ptr null, ptr null, ptr null)
  ret i32 %result
}

; Needs the GIL.
define void @raise_error() {
  %state = call ptr @own_state()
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
  %time = alloca [2 x i64]
  %stopped = load atomic i64, ptr %record monotonic, align 8
  %is_running = icmp eq i64 %stopped, 0
  %thread = call i64 @pthread_self()
  %main = load i64, ptr @main_thread
  %is_main = icmp eq i64 %thread, %main
  %may_check = and i1 %is_running, %is_main
  br i1 %may_check, label %clock, label %done
clock:
  call i32 @clock_gettime(i32 $clock, ptr %time)
  %parts = load [2 x i64], ptr %time
  %seconds = extractvalue [2 x i64] %parts, 0
  %fraction = extractvalue [2 x i64] %parts, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  %state = call ptr @own_state()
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
  call void @on_stack(ptr %own, ptr %time, ptr @run_handlers, ptr %state, ptr %record, ptr null, ptr null, ptr null, ptr null, ptr null)
  br label %done
done:
  ret void
}

define internal void @run_handlers(ptr %state, ptr %record, ptr %c, ptr %d, ptr %e, ptr %f, ptr %g) {
start:
  ; This stack is in use, so a call that a handler makes maps another.
  call void @set_own_state(ptr null)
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
  %other = call ptr @own_state()
  call void @set_own_state(ptr %state)
  %has_other = icmp ne ptr %other, null
  br i1 %has_other, label %unmap, label %done
unmap:
  call void @unmap_stack(ptr %other)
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

; Gives 0, or the number of an error. The key's destructor frees a thread's stack when it ends.
define i32 @create_key() {
  %status = call i32 @pthread_key_create(ptr @key, ptr @unmap_stack)
  ret i32 %status
}

define internal void @unmap_stack(ptr %state) {
  %low = getelementptr i8, ptr %state, i64 -$stack_bytes
  call i32 @munmap(ptr %low, i64 $mapped_bytes)
  ret void
}

define internal ptr @own_state() {
  %key = load i64, ptr @key
  %state = call ptr @pthread_getspecific(i64 %key)
  ret ptr %state
}

define internal void @set_own_state(ptr %state) {
  %key = load i64, ptr @key
  call i32 @pthread_setspecific(i64 %key, ptr %state)
  ret void
}

declare ptr @llvm.stacksave.p0()
declare void @llvm.stackrestore.p0(ptr)
declare i32 @clock_gettime(i32, ptr)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_key_create(ptr, ptr)
declare i64 @pthread_self()
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare ptr @PyErr_NoMemory()
declare void @PyErr_Restore(ptr, ptr, ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
