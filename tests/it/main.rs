//! Every integration test, in one binary so that it links once.
//!
//! Those that need a real server are `#[ignore]`d, and `scripts/test` picks them by name:
//! `shim::` needs Kubernetes, `::real` OpenStack, `end_to_end::` both, `::moto` moto, and `grpcurl::` grpcurl.
#![cfg(test)]

mod aws;
mod cli;
mod contract;
mod crash_sweep;
mod end_to_end;
mod fleet;
mod fuzz_seeds;
mod grpcurl;
mod infrastructure;
mod kubermatic;
mod limits;
mod memory;
mod metal;
mod plan;
mod protocol;
mod replicas;
mod shim;
mod support;
mod tls;
mod unread_log;
mod worker;

/// Those tests are not compiled on other systems, so the runner would not even list them as ignored.
#[test]
fn the_tests_that_need_linux_are_compiled_or_reported() {
    if std::env::consts::OS != "linux" {
        support::leave_out("the tests of size limits and memory budgets, which need Linux");
    }
}
