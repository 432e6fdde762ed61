//! The examples at the end of each `--help`, and the words for a flag's bad value.

use std::{
    error::Error,
    net::AddrParseError,
    num::{IntErrorKind, ParseIntError},
};

use clap::error::{ContextKind, ErrorKind};

pub const TROWEL: &str = "Examples:
  trowel demo           # a cluster's whole life, on a simulated cloud
  trowel status         # how the seed of the current kubeconfig is doing
  trowel plan -A        # what would change on it
  trowel help plan      # a command's flags and examples";

pub const DEMO: &str = "Examples:
  trowel demo               # a Shoot on OpenStack
  trowel demo aws           # a Shoot on AWS
  trowel demo kubermatic    # Clusters on AWS, Azure and OpenStack";

pub const PLAN: &str = "Examples:
  trowel plan -A --context seed-eu1                    # every cluster on a seed
  trowel plan -A -l project-id=a1b2c3                  # those with a label
  trowel plan -n shoot--project--name                  # one cluster
  trowel plan -n shoot--project--name -f shoot.yaml    # what an edit of its Shoot would roll
  trowel plan -A -f cloudprofile.yaml                  # the same for a CloudProfile, or for Kubermatic's Seed
  trowel plan -n shoot--project--name --delete         # its deletion
  trowel plan -f examples/openstack.yaml               # from files, beside `serve --sandbox`";

pub const INVENTORY: &str = "Examples:
  trowel inventory -A                                # every cluster, and what belongs to none
  trowel inventory -A --problems                     # only what is amiss
  trowel inventory -n shoot--project--name -o json   # one cluster, for a program to read";

pub const PRUNE: &str = "Examples:
  trowel inventory -A --problems                                      # names the clusters that have left something
  trowel prune shoot--project--gone -n shoot--project--name           # shows the plan, and asks
  trowel prune shoot--project--gone -n shoot--project--name --dry-run # only shows the plan";

pub const STATUS: &str = "Examples:
  trowel status                           # the whole seed, with failures grouped by their cause
  trowel status -n shoot--project--name   # one cluster in depth, with its recent changes
  trowel status -l stage=dev --watch      # those with a label, until Ctrl-C
  trowel status -o json                   # for a program to read";

pub const PAUSE: &str = "Examples:
  trowel pause -n shoot--project--name --reason 'debugging its router'
  trowel pause -l region=eu1 --reason 'Neutron upgrade, until 04:00'
  trowel pause -A --reason 'etcd restore'";

pub const RESUME: &str = "Examples:
  trowel resume -n shoot--project--name   # one cluster first
  trowel resume -A                        # and then all others";

pub const TAKE: &str = "Examples:
  trowel take -n shoot--project--name    # one Shoot: plans it, asks, and waits for its first reconcile
  trowel take -l stage=dev --wave 10     # those with a label, ten at a time
  trowel take -A --yes                   # the whole seed; run it again to go on after a stop";

pub const HAND_BACK: &str = "Examples:
  trowel hand-back -n shoot--project--name    # refuses if the Go extension would roll a pool
  trowel hand-back -A --force                 # every Shoot, even if pools will roll
  trowel hand-back -A --without-shim          # when the shim is dead";

pub const SERVE: &str = "Examples:
  trowel serve --sandbox                                   # with simulated clouds, for examples/
  trowel serve --config examples/settings/service.yaml     # for the real clouds, on loopback";

pub const SANDBOX: &str = "Examples:
  trowel sandbox                     # where the files in examples/ expect it
  trowel sandbox --latency-ms 100    # as slow as a real cloud";

pub const SHIM: &str = "Examples:
  trowel shim gardener --service http://127.0.0.1:50051
  trowel shim kubermatic --service http://127.0.0.1:50051 --seed-name europe";

pub const SHIM_GARDENER: &str = "Examples:
  trowel shim gardener --service http://127.0.0.1:50051 --context seed-eu1
  trowel shim gardener --service http://127.0.0.1:50051 --takeover per-shoot --shadow
  trowel shim gardener --service http://127.0.0.1:50051 --types openstack --drift-interval 1h";

pub const SHIM_KUBERMATIC: &str = "Examples:
  trowel shim kubermatic --service http://127.0.0.1:50051 --seed-name europe
  trowel shim kubermatic --service http://127.0.0.1:50051 --seed-name europe --side-by-side";

pub const SCALE: &str = "Examples:
  trowel scale trowel-shim -n trowel --replicas 0   # `helm uninstall` does this first";

pub const RECONCILE: &str = "Examples, beside `trowel serve --sandbox`:
  trowel reconcile -f examples/openstack.yaml --service http://127.0.0.1:50051
  trowel reconcile -f examples/kubermatic --dry-run   # with a service inside this process";

pub const DELETE: &str = "Examples, beside `trowel serve --sandbox`:
  trowel delete -f examples/openstack.yaml         # on a terminal: shows what will go, and asks
  trowel delete -f examples/openstack.yaml --yes   # goes ahead";

pub const MIGRATE: &str = "Examples:
  trowel migrate -f examples/openstack.yaml -o json   # prints the object with its state";

pub const RESTORE: &str = "Examples, beside `trowel serve --sandbox`:
  trowel restore -f examples/openstack.yaml migrated.json   # the second file holds the state";

pub const COMPLETIONS: &str = "Examples:
  source <(trowel completions bash)
  trowel completions fish > ~/.config/fish/completions/trowel.fish";

/// Rust's own parsers explain themselves with such words as "non-zero type" and "0..=65535".
pub fn in_plain_words(error: clap::Error) -> clap::Error {
    let cause = error.source().and_then(plain_cause);
    match (error.get(ContextKind::InvalidArg), error.get(ContextKind::InvalidValue), cause) {
        (Some(flag), Some(value), Some(cause)) => {
            clap::Error::raw(ErrorKind::ValueValidation, format!("invalid value '{value}' for '{flag}': {cause}\n"))
        }
        _ => error,
    }
}

/// Removes the number from a message such as "No such file or directory (os error 2)", where the number adds nothing.
pub fn without_error_number(message: &str) -> String {
    if let Some((start, rest)) = message.rsplit_once(" (os error ")
        && let Some((_, end)) = rest.split_once(')')
    {
        return format!("{start}{end}");
    }
    message.to_owned()
}

fn plain_cause(cause: &(dyn Error + 'static)) -> Option<String> {
    if cause.is::<AddrParseError>() {
        return Some("must be an IP address and a port, such as 127.0.0.1:8080".to_owned());
    }
    if let Some(cause) = cause.downcast_ref::<ParseIntError>() {
        let words = match cause.kind() {
            IntErrorKind::Zero => "must be 1 or more",
            IntErrorKind::PosOverflow => "is too large",
            _ => "must be a whole number, in digits alone",
        };
        return Some(words.to_owned());
    }
    match cause.to_string().as_str() {
        "value was not a boolean" => Some("must be true or false".to_owned()),
        words => {
            let (least, most) = words.split_once(" is not in ")?.1.split_once("..")?;
            Some(match most.strip_prefix('=') {
                Some(most) => format!("must be from {least} to {most}"),
                None => format!("must be {least} or more"),
            })
        }
    }
}
