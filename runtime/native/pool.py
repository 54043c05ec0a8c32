"""Launchers: built-in functions that run a kernel's tasks, alone or on threads.

They are machine code with CPython's own calling convention, so a launch costs what a
call of `len` does. The arguments are the kernel's arrays, and `self` is its table.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Final

from opwright.runtime.native import threads
from opwright.runtime.native.functions import DATA, Definition
from opwright.runtime.native.machine import Code, host
from opwright.runtime.native.threads import CODE, POOL

# After a kernel, a worker looks for another this many times before it sleeps. But for
# the first few microseconds it yields in between, so that a thread of BLAS that wants
# the core gets it. To yield at once would lose the core for a whole time slice between
# two kernels, to any thread that is merely spinning. LENT ends those microseconds.
SPINS: Final = 4000
PATIENCE: Final = SPINS + 400

_COMMON = """
declare ptr @Py_NewRef(ptr)
define internal i64 @word(ptr %base, i64 %at) {{
  %p = getelementptr i64, ptr %base, i64 %at
  %value = load atomic i64, ptr %p seq_cst, align 8
  ret i64 %value
}}
define internal void @run(ptr %arrays, ptr %table, i64 %task) {{
  %code = load ptr, ptr %table
  call void %code(ptr %arrays, ptr %table, i64 %task)
  ret void
}}
define internal void @run_all(ptr %arrays, ptr %table) {{
entry:
  %tasks = call i64 @word(ptr %table, i64 {TASKS})
  br label %next
next:
  %task = phi i64 [0, %entry], [%following, %next]
  call void @run(ptr %arrays, ptr %table, i64 %task)
  %following = add i64 %task, 1
  %more = icmp slt i64 %following, %tasks
  br i1 %more, label %next, label %done
done:
  ret void
}}
define ptr @launch(ptr %self, ptr %arrays, i64 %count) {{
  %field = getelementptr i8, ptr %self, i64 {DATA}
  %table = load ptr, ptr %field
  call void @{RUNNER}(ptr %arrays, ptr %table)
  %none = call ptr @Py_NewRef(ptr inttoptr (i64 {NONE} to ptr))
  ret ptr %none
}}
"""

# One caller at a time holds BUSY; another runs its tasks itself. The holder deals each
# thread a range of tasks (NEXT to END), sets OPEN and raises EPOCH. A thread that has
# finished its own range takes from the others, so none waits for one that is slow to
# wake. The holder then clears OPEN, and waits until no worker is ACTIVE.
_THREADED = """
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i64 @PyThread_start_new_thread(ptr, ptr)
declare i32 @{YIELD}()

define internal i64 @swap(ptr %base, i64 %at, i64 %value) {{
  %p = getelementptr i64, ptr %base, i64 %at
  %old = atomicrmw xchg ptr %p, i64 %value seq_cst
  ret i64 %old
}}
define internal i64 @add(ptr %base, i64 %at, i64 %value) {{
  %p = getelementptr i64, ptr %base, i64 %at
  %old = atomicrmw add ptr %p, i64 %value seq_cst
  ret i64 %old
}}
define internal ptr @pointer(ptr %base, i64 %at) {{
  %word = call i64 @word(ptr %base, i64 %at)
  %pointer = inttoptr i64 %word to ptr
  ret ptr %pointer
}}
define internal void @put(ptr %base, i64 %at, ptr %pointer) {{
  %word = ptrtoint ptr %pointer to i64
  call i64 @swap(ptr %base, i64 %at, i64 %word)
  ret void
}}
define internal ptr @seat(ptr %state, i64 %number) {{
  %seats = getelementptr i64, ptr %state, i64 {SEATS}
  %seat = getelementptr [{LINE} x i64], ptr %seats, i64 %number
  ret ptr %seat
}}

define internal void @pause(i64 %looks) {{
entry:
  %is_early = icmp slt i64 %looks, {SPINS}
  br i1 %is_early, label %done, label %yield
yield:
  call i32 @{YIELD}()
  br label %done
done:
  ret void
}}

define internal void @work(ptr %state, i64 %number) {{
entry:
  %threads = call i64 @word(ptr %state, i64 {THREADS})
  %arrays = call ptr @pointer(ptr %state, i64 {ARRAYS})
  %table = call ptr @pointer(ptr %state, i64 {TABLE})
  %invited = icmp slt i64 %number, %threads
  br i1 %invited, label %visit, label %done
visit:
  %visited = phi i64 [0, %entry], [%following, %move]
  %sum = add i64 %number, %visited
  %owner = urem i64 %sum, %threads
  %seat = call ptr @seat(ptr %state, i64 %owner)
  %end = call i64 @word(ptr %seat, i64 {END})
  br label %claim
claim:
  %task = call i64 @add(ptr %seat, i64 {NEXT}, i64 1)
  %got = icmp slt i64 %task, %end
  br i1 %got, label %do, label %move
do:
  call void @run(ptr %arrays, ptr %table, i64 %task)
  br label %claim
move:
  %following = add i64 %visited, 1
  %more = icmp slt i64 %following, %threads
  br i1 %more, label %visit, label %done
done:
  ret void
}}

define internal void @worker(ptr %seat) {{
entry:
  %state = call ptr @pointer(ptr %seat, i64 {STATE})
  %number = call i64 @word(ptr %seat, i64 {NUMBER})
  %lock = call ptr @pointer(ptr %seat, i64 {LOCK})
  br label %join
join:
  %seen = call i64 @word(ptr %state, i64 {EPOCH})
  call i64 @add(ptr %state, i64 {ACTIVE}, i64 1)
  %open = call i64 @word(ptr %state, i64 {OPEN})
  %is_open = icmp ne i64 %open, 0
  br i1 %is_open, label %help, label %leave
help:
  call void @work(ptr %state, i64 %number)
  br label %leave
leave:
  call i64 @add(ptr %state, i64 {ACTIVE}, i64 -1)
  %wanted = call i64 @word(ptr %state, i64 {WANTED})
  %is_wanted = icmp slt i64 %number, %wanted
  br i1 %is_wanted, label %look, label %retire
look:
  %looks = phi i64 [0, %leave], [%following, %pause]
  %epoch = call i64 @word(ptr %state, i64 {EPOCH})
  %is_new = icmp ne i64 %epoch, %seen
  br i1 %is_new, label %join, label %pause
pause:
  %lent = call i64 @word(ptr %state, i64 {LENT})
  %is_lent = icmp ne i64 %lent, 0
  %is_early = icmp slt i64 %looks, {SPINS}
  %skips = and i1 %is_lent, %is_early
  %counted = select i1 %skips, i64 {SPINS}, i64 %looks
  call void @pause(i64 %counted)
  %following = add i64 %counted, 1
  %again = icmp slt i64 %following, {PATIENCE}
  br i1 %again, label %look, label %retire
retire:
  ; A kernel that opens just before this is missed, and others do its tasks.
  call i64 @swap(ptr %seat, i64 {ASLEEP}, i64 1)
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %join
}}

define internal void @hire(ptr %state, i64 %threads) {{
entry:
  br label %check
check:
  %started = call i64 @word(ptr %state, i64 {STARTED})
  %number = add i64 %started, 1
  %is_short = icmp slt i64 %number, %threads
  br i1 %is_short, label %prepare, label %done
prepare:
  call i64 @swap(ptr %state, i64 {STARTED}, i64 %number)
  %lock = call ptr @PyThread_allocate_lock()
  %failed = icmp eq ptr %lock, null
  br i1 %failed, label %check, label %start
start:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  %seat = call ptr @seat(ptr %state, i64 %number)
  call void @put(ptr %seat, i64 {LOCK}, ptr %lock)
  call void @put(ptr %seat, i64 {STATE}, ptr %state)
  call i64 @swap(ptr %seat, i64 {NUMBER}, i64 %number)
  call i64 @PyThread_start_new_thread(ptr @worker, ptr %seat)
  br label %check
done:
  ret void
}}

define internal void @share(ptr %state, ptr %arrays, ptr %table, i64 %threads) {{
entry:
  %tasks = call i64 @word(ptr %table, i64 {TASKS})
  call void @put(ptr %state, i64 {ARRAYS}, ptr %arrays)
  call void @put(ptr %state, i64 {TABLE}, ptr %table)
  call i64 @swap(ptr %state, i64 {THREADS}, i64 %threads)
  br label %deal
deal:
  %number = phi i64 [0, %entry], [%following, %deal]
  %first = phi i64 [0, %entry], [%end, %deal]
  %following = add i64 %number, 1
  %scaled = mul i64 %following, %tasks
  %end = udiv i64 %scaled, %threads
  %seat = call ptr @seat(ptr %state, i64 %number)
  call i64 @swap(ptr %seat, i64 {NEXT}, i64 %first)
  call i64 @swap(ptr %seat, i64 {END}, i64 %end)
  %more = icmp slt i64 %following, %threads
  br i1 %more, label %deal, label %open
open:
  call i64 @swap(ptr %state, i64 {LENT}, i64 0)
  call i64 @swap(ptr %state, i64 {OPEN}, i64 1)
  call i64 @add(ptr %state, i64 {EPOCH}, i64 1)
  br label %call
call:
  %called = phi i64 [1, %open], [%after, %skip]
  %other = call ptr @seat(ptr %state, i64 %called)
  %asleep = call i64 @swap(ptr %other, i64 {ASLEEP}, i64 0)
  %is_asleep = icmp ne i64 %asleep, 0
  br i1 %is_asleep, label %wake, label %skip
wake:
  %lock = call ptr @pointer(ptr %other, i64 {LOCK})
  call void @PyThread_release_lock(ptr %lock)
  br label %skip
skip:
  %after = add i64 %called, 1
  %others = icmp slt i64 %after, %threads
  br i1 %others, label %call, label %own
own:
  call void @work(ptr %state, i64 0)
  call i64 @swap(ptr %state, i64 {OPEN}, i64 0)
  br label %wait
wait:
  %looks = phi i64 [0, %own], [%again, %pause]
  %active = call i64 @word(ptr %state, i64 {ACTIVE})
  %is_over = icmp eq i64 %active, 0
  br i1 %is_over, label %done, label %pause
pause:
  call void @pause(i64 %looks)
  %again = add i64 %looks, 1
  br label %wait
done:
  call i64 @swap(ptr %state, i64 {BUSY}, i64 0)
  ret void
}}

define internal void @run_released(ptr %arrays, ptr %table) {{
entry:
  %state = call ptr @pointer(ptr %table, i64 {POOL})
  %tasks = call i64 @word(ptr %table, i64 {TASKS})
  %wanted = call i64 @word(ptr %state, i64 {WANTED})
  %is_fewer = icmp slt i64 %tasks, %wanted
  %threads = select i1 %is_fewer, i64 %tasks, i64 %wanted
  %is_shared = icmp sgt i64 %threads, 1
  br i1 %is_shared, label %try, label %alone
try:
  %busy = call i64 @swap(ptr %state, i64 {BUSY}, i64 1)
  %is_free = icmp eq i64 %busy, 0
  br i1 %is_free, label %together, label %alone
together:
  call void @hire(ptr %state, i64 %threads)
  %caller = call ptr @PyEval_SaveThread()
  call void @share(ptr %state, ptr %arrays, ptr %table, i64 %threads)
  call void @PyEval_RestoreThread(ptr %caller)
  ret void
alone:
  %saved = call ptr @PyEval_SaveThread()
  call void @run_all(ptr %arrays, ptr %table)
  call void @PyEval_RestoreThread(ptr %saved)
  ret void
}}
"""


@cache
def _definition(is_threaded: bool) -> Definition:
    text = (_COMMON + _THREADED * is_threaded).format_map(
        vars(threads)
        | {"DATA": DATA, "NONE": id(None), "PATIENCE": PATIENCE, "SPINS": SPINS}
        | {"YIELD": "SwitchToThread" if os.name == "nt" else "sched_yield"}
        | {"RUNNER": "run_released" if is_threaded else "run_all"}
    )
    return Definition(Code(host(), text, effort=0), "launch")


def task_header(name: str) -> str:
    """How the function that does one task of a kernel begins."""
    return (
        f"define void @{name}(ptr noalias %arrays, ptr noalias %table, i64 %task) "
        'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'
    )


def launcher(
    code: Code, address: int, entries: list[int], is_threaded: bool
) -> Callable[..., None]:
    table = list(entries)
    table[CODE], table[POOL] = address, ctypes.addressof(threads.state)
    return _definition(is_threaded).bound(table, code)
