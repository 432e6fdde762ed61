//! Makes glibc's allocator keep to the memory budget.
//!
//! By default it gives each thread a heap of its own, and what one thread frees is of no use to another. Large
//! calls that run one after another then take as much resident memory as if each thread ran one at the same time.

use std::{env, os::unix::process::CommandExt, process::Command};

const VARIABLE: &str = "GLIBC_TUNABLES";
/// One heap for all threads, and a larger cache in each, so that they seldom wait for that heap.
const TUNABLES: &str = "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=256";
/// glibc hides its own variable from a program with added capabilities, which would then restart for ever.
const RESTARTED: &str = "TROWEL_RESTARTED";

/// glibc reads its settings only when a program starts, so this starts the program again, in the same process.
/// It returns if that is not needed, if the operator has chosen the number of heaps, or if it fails.
pub fn restart_with_one_heap() {
    let given = env::var(VARIABLE).unwrap_or_default();
    let is_chosen = given.contains("glibc.malloc.arena_max") || env::var_os("MALLOC_ARENA_MAX").is_some();
    if is_chosen || env::var_os(RESTARTED).is_some() || !cfg!(all(target_os = "linux", target_env = "gnu")) {
        return;
    }
    let Ok(program) = env::current_exe() else { return };
    let mut arguments = env::args_os();
    let mut command = Command::new(program);
    if let Some(name) = arguments.next() {
        command.arg0(name);
    }
    let tunables = format!("{TUNABLES}:{given}");
    let _ = command.args(arguments).env(VARIABLE, tunables.trim_end_matches(':')).env(RESTARTED, "1").exec();
}
