//! Which Shoots a shim serves, and how it tells the command line so.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::heartbeat;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Every Shoot of the shim's types.
    All,
    /// Only those whose namespace has the label.
    PerShoot,
}

/// What a shim says about itself in an annotation of its heartbeat Lease.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub takeover: Mode,
    /// The values of `spec.type` that it serves, by kind.
    pub types: BTreeMap<String, Vec<String>>,
    /// Why it has stopped working, if the admission policy is not in force.
    pub policy_fault: Option<String>,
}

impl heartbeat::Report for Report {
    const PLATFORM: &str = "gardener";
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::All => "all",
            Self::PerShoot => "per-shoot",
        })
    }
}

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::All, Self::PerShoot].into_iter().find(|mode| mode.to_string() == text).ok_or("must be all or per-shoot")
    }
}
