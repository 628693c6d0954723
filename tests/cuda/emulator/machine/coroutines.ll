; Switches between the scheduler and the threads of a block.

declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn

; Saves the caller in one context, and resumes another.
define void @emulator.switch(ptr %from, ptr %to) noinline {
  %resumed = call i32 @_setjmp(ptr %from) returns_twice
  %is_back = icmp ne i32 %resumed, 0
  br i1 %is_back, label %back, label %leave
leave:
  call void @_longjmp(ptr %to, i32 1)
  unreachable
back:
  ret void
}

; Saves the caller, and starts a thread on a stack of its own.
define void @emulator.start(ptr %from, ptr %stack, ptr %kernel, i64 %table) noinline "frame-pointer"="all" {
  %resumed = call i32 @_setjmp(ptr %from) returns_twice
  %is_back = icmp ne i32 %resumed, 0
  br i1 %is_back, label %back, label %leave
leave:
  call void @llvm.stackrestore.p0(ptr %stack)
  call void @thread(ptr %from, ptr %kernel, i64 %table)
  unreachable
back:
  ret void
}

define internal void @thread(ptr %scheduler, ptr %kernel, i64 %table) noinline noreturn {
  call void %kernel(i64 %table)
  call void @_longjmp(ptr %scheduler, i32 1)
  unreachable
}
