//! What the parts of a Cluster that Trowel reads must look like.
//!
//! [`Cluster`]'s methods read a missing field as "none". Without this check they would read a field of the
//! wrong type the same way, and a damaged Shoot would pass for one that wants less, or other machines.

use std::net::IpAddr;

use jiff::Timestamp;
use serde_json::Value;
use trowel_api::json::FieldError;

use super::Cluster;
use crate::{Version, maintenance};

#[derive(Clone, Copy, Debug)]
enum Shape {
    Object,
    Text,
    Flag,
    OneOf(&'static [&'static str]),
    Cidr,
    Version,
    Time,
    TimeOfDay,
}

/// By path below the Cluster's `spec`, where `*` is each item of a list. Any field may be absent or null.
const FIELDS: &[(&str, Shape)] = &[
    ("cloudProfile.spec.providerConfig", Shape::Object),
    ("seed.status.gardener.version", Shape::Text),
    ("shoot.kind", Shape::OneOf(&["Shoot"])),
    ("shoot.metadata.annotations", Shape::Object),
    ("shoot.metadata.name", Shape::Text),
    ("shoot.metadata.uid", Shape::Text),
    ("shoot.spec.hibernation.enabled", Shape::Flag),
    ("shoot.spec.kubernetes.kubeProxy.enabled", Shape::Flag),
    ("shoot.spec.kubernetes.kubeProxy.mode", Shape::Text),
    ("shoot.spec.kubernetes.version", Shape::Version),
    ("shoot.spec.maintenance.timeWindow.begin", Shape::TimeOfDay),
    ("shoot.spec.maintenance.timeWindow.end", Shape::TimeOfDay),
    ("shoot.spec.networking.ipFamilies.*", Shape::OneOf(&["IPv4", "IPv6"])),
    ("shoot.spec.networking.nodes", Shape::Cidr),
    ("shoot.spec.networking.services", Shape::Cidr),
    ("shoot.spec.provider.controlPlaneConfig", Shape::Object),
    ("shoot.spec.provider.infrastructureConfig", Shape::Object),
    ("shoot.spec.provider.workers.*.cri.name", Shape::Text),
    ("shoot.spec.provider.workers.*.name", Shape::Text),
    ("shoot.spec.systemComponents.nodeLocalDNS.enabled", Shape::Flag),
    ("shoot.status.constraints.*.type", Shape::Text),
    ("shoot.status.gardener.version", Shape::Text),
    ("shoot.status.hibernated", Shape::Flag),
    ("shoot.status.lastOperation.state", Shape::Text),
    ("shoot.status.technicalID", Shape::Text),
    ("shoot.status.uid", Shape::Text),
];

const POD_RANGES: &[(&str, Shape)] =
    &[("shoot.spec.networking.pods", Shape::Cidr), ("shoot.status.networking.pods.*", Shape::Cidr)];

/// Below each of the two rotations of credentials that roll nodes.
const ROTATION: &[(&str, Shape)] = &[
    ("lastInitiationTime", Shape::Time),
    ("pendingWorkersRollouts.*.lastInitiationTime", Shape::Time),
    ("pendingWorkersRollouts.*.name", Shape::Text),
];

impl Cluster<'_> {
    /// Must pass before anything is created or changed by what the Cluster says. A deletion needs less.
    pub fn check(self) -> Result<(), FieldError> {
        for part in ["shoot", "cloudProfile"] {
            if self.0["spec"][part]["spec"].is_null() {
                return Err(FieldError::new(format!("cluster.spec.{part}.spec"), "is required"));
            }
        }
        for (path, shape) in FIELDS {
            self.check_field(path, *shape)?;
        }
        for rotation in ["certificateAuthorities", "serviceAccountKey"] {
            for (path, shape) in ROTATION {
                self.check_field(&format!("shoot.status.credentials.rotation.{rotation}.{path}"), *shape)?;
            }
        }
        self.check_pod_ranges()
    }

    /// Checks only what [`Self::pod_ranges`] reads.
    pub fn check_pod_ranges(self) -> Result<(), FieldError> {
        POD_RANGES.iter().try_for_each(|(path, shape)| self.check_field(path, *shape))
    }

    fn check_field(self, path: &str, shape: Shape) -> Result<(), FieldError> {
        let steps: Vec<&str> = path.split('.').collect();
        check_below(&self.0["spec"], &steps, shape)
            .map_err(|error| FieldError::new(format!("cluster.spec{}", error.field), error.cause))
    }
}

/// The error's field is relative to `value`.
fn check_below(value: &Value, steps: &[&str], shape: Shape) -> Result<(), FieldError> {
    let under = |step: String, error: FieldError| FieldError::new(step + &error.field, error.cause);
    match (value, steps) {
        (Value::Null, _) => Ok(()),
        (_, []) if shape.fits(value) => Ok(()),
        (_, []) => Err(FieldError::new("", format!("must be {}", shape.words()))),
        (Value::Array(items), ["*", rest @ ..]) => items.iter().enumerate().try_for_each(|(index, item)| {
            check_below(item, rest, shape).map_err(|error| under(format!("[{index}]"), error))
        }),
        (_, ["*", ..]) => Err(FieldError::new("", "must be a list")),
        (Value::Object(_), [key, rest @ ..]) => {
            check_below(&value[key], rest, shape).map_err(|error| under(format!(".{key}"), error))
        }
        _ => Err(FieldError::new("", "must be an object")),
    }
}

impl Shape {
    fn fits(self, value: &Value) -> bool {
        match (self, value.as_str()) {
            (Self::Object, _) => value.is_object(),
            (Self::Flag, _) => value.is_boolean(),
            (_, None) => false,
            (Self::Text, Some(_)) => true,
            // Go writes a text that is not set as an empty one.
            (Self::Cidr | Self::Version | Self::TimeOfDay, Some("")) => true,
            (Self::OneOf(allowed), Some(text)) => allowed.contains(&text),
            (Self::Cidr, Some(text)) => is_cidr(text),
            (Self::Version, Some(text)) => text.parse::<Version>().is_ok(),
            (Self::Time, Some(text)) => text.parse::<Timestamp>().is_ok(),
            (Self::TimeOfDay, Some(text)) => maintenance::seconds(text).is_some(),
        }
    }

    fn words(self) -> String {
        match self {
            Self::Object => "an object".to_owned(),
            Self::Text => "a text".to_owned(),
            Self::Flag => "true or false".to_owned(),
            Self::OneOf(allowed) => allowed.join(" or "),
            Self::Cidr => "a CIDR such as 10.250.0.0/19".to_owned(),
            Self::Version => "a version such as 1.34.2".to_owned(),
            Self::Time => "a time such as 2026-01-31T22:00:00Z".to_owned(),
            Self::TimeOfDay => "a time of day such as 220000+0100".to_owned(),
        }
    }
}

fn is_cidr(text: &str) -> bool {
    let Some((address, length)) = text.split_once('/') else { return false };
    match (address.parse(), length.parse::<u8>()) {
        (Ok(IpAddr::V4(_)), Ok(length)) => length <= 32,
        (Ok(IpAddr::V6(_)), Ok(length)) => length <= 128,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_number_anywhere_on_a_path_is_named(field in prop::sample::select(FIELDS), depth in 2..7usize) {
            let steps: Vec<&str> = field.0.split('.').take(depth).collect();
            let wrap = |inner, step: &&str| if *step == "*" { json!([inner]) } else { json!({*step: inner}) };
            let mut spec = json!({"shoot": {"spec": {}}, "cloudProfile": {"spec": {}}});
            trowel_api::patch::apply(&mut spec, &steps.iter().rev().fold(json!(7), wrap));
            let error = Cluster(&json!({"spec": spec})).check().unwrap_err();
            prop_assert_eq!(error.field, format!("cluster.spec.{}", steps.join(".").replace(".*", "[0]")));
        }
    }
}
