//! The release of the Go extension that runs beside Trowel.

use serde::Deserialize;
use trowel_gardener::Version;

/// If the settings name no release, the newest is assumed. The release matters because the extension's other
/// controllers, and the machine driver that it deploys, refuse an object with a field that they do not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct GoExtension(Option<Version>);

impl TryFrom<String> for GoExtension {
    type Error = &'static str;

    fn try_from(version: String) -> Result<Self, Self::Error> {
        match version.parse::<Version>() {
            Ok(version) if version >= Version(1, 36) => Ok(Self(Some(version))),
            _ => Err("must be like v1.50, and at least v1.36"),
        }
    }
}

impl GoExtension {
    pub(super) fn release(minor: u32) -> Self {
        Self(Some(Version(1, minor)))
    }

    pub(super) fn is_named(self) -> bool {
        self.0.is_some()
    }

    pub(super) fn is_at_least(self, minor: u32) -> bool {
        self.0.is_none_or(|own| own >= Version(1, minor))
    }
}
