//! A Seed's datacenter: which cloud, where, and how often to look.

use std::{str::FromStr, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trowel_api::{
    json::{self, FieldError},
    names, patch, time,
};

use crate::{Cloud, Cluster, DatacenterKind};

/// The usual namespace of the Seed, the credentials and the CA bundle.
pub const DEFAULT_NAMESPACE: &str = "kubermatic";
/// The ConfigMap whose certificates replace the system's.
pub const CA_BUNDLE: &str = "ca-bundle";
pub const CA_BUNDLE_KEY: &str = "ca-bundle.pem";

const INTERVAL: &str = "providerReconciliationInterval";
/// How an error names a field of a datacenter.
const DATACENTERS: &str = "the Seed's spec.datacenters";

#[derive(Clone, Copy)]
pub struct Datacenter<'a> {
    name: &'a str,
    spec: &'a Value,
}

/// The time between full passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interval {
    Every(Duration),
    Never,
}

impl<'a> Datacenter<'a> {
    pub fn of(cluster: Cluster<'a>, seed: &'a Value) -> Result<Self, FieldError> {
        let name = cluster.datacenter();
        if !seed["spec"]["datacenters"].is_object() && !seed["spec"]["datacenters"].is_null() {
            return Err(FieldError::new(DATACENTERS, "must be a map"));
        }
        let unknown =
            || FieldError::new("spec.cloud.dc", format!("the Seed {} has no datacenter {name:?}", names(seed).1));
        Ok(Self { name, spec: &seed["spec"]["datacenters"].get(name).ok_or_else(unknown)?["spec"] })
    }

    /// The datacenter's provider or, if that is unknown, the one that the Cluster names.
    pub fn provider_of(cluster: Cluster<'a>, seed: &'a Value) -> Option<DatacenterKind> {
        Self::of(cluster, seed).ok().and_then(|datacenter| datacenter.provider().ok()).or(cluster.provider())
    }

    /// The Seed with no more than the work for this Cluster reads. The rest may hold credentials.
    pub fn excerpt(cluster: Cluster<'_>, seed: &Value) -> Value {
        let (namespace, name) = names(seed);
        let mut excerpt = json!({"metadata": {"namespace": namespace, "name": name}, "spec": {"datacenters": {}}});
        if let Ok(datacenter) = Datacenter::of(cluster, seed) {
            let mut spec = json!({});
            if let Ok(provider) = datacenter.provider() {
                let section = &datacenter.spec[provider.key()];
                let fields = provider.cloud().map_or(&[][..], Cloud::datacenter_fields);
                let present = fields.iter().filter_map(|key| Some((*key, section.get(key)?.clone())));
                spec[provider.key()] = Value::from_iter(present);
            }
            excerpt["spec"]["datacenters"][datacenter.name] = json!({"spec": spec});
        }
        excerpt
    }

    pub fn provider(self) -> Result<DatacenterKind, FieldError> {
        DatacenterKind::among(self.spec)
            .ok_or_else(|| FieldError::new(self.path(), "names no provider that Trowel knows"))
    }

    /// Its section for that cloud.
    pub fn spec<T: DeserializeOwned>(self, cloud: Cloud) -> Result<T, FieldError> {
        json::decode(&self.section_path(cloud), &patch::pruned(&self.spec[cloud.key()]))
    }

    pub fn fault(self, cloud: Cloud, field: &str, cause: impl ToString) -> FieldError {
        FieldError::new(format!("{}.{field}", self.section_path(cloud)), cause)
    }

    /// Whether the field that an error names is a datacenter's, and so the platform operator's to mend.
    pub fn has_field(field: &str) -> bool {
        field.starts_with(DATACENTERS)
    }

    /// Checks the fields that say where the cloud is, which every operation reads.
    pub fn check_place(self, cloud: Cloud) -> Result<(), FieldError> {
        let section = self.section(cloud);
        let required = match cloud {
            Cloud::Aws => "region",
            Cloud::Azure => "location",
            Cloud::OpenStack if section.get("auth_url").is_some() => "auth_url",
            Cloud::OpenStack => "authURL",
        };
        match &section[required] {
            Value::String(text) if !text.is_empty() => Ok(()),
            Value::String(_) | Value::Null => Err(self.fault(cloud, required, "is required")),
            _ => Err(self.fault(cloud, required, "must be a string")),
        }
    }

    /// The datacenter's time between full passes, or `None` if it states none.
    pub fn interval(self) -> Result<Option<Interval>, FieldError> {
        let field = format!("{}.{INTERVAL}", self.path());
        let text: Option<&str> = json::decode(&field, &self.spec[INTERVAL])?;
        Interval::stated(text.unwrap_or("0")).map_err(|cause| FieldError::new(field, cause))
    }

    pub(crate) fn section(self, cloud: Cloud) -> &'a Value {
        &self.spec[cloud.key()]
    }

    pub(crate) fn section_path(self, cloud: Cloud) -> String {
        format!("{}.{}", self.path(), cloud.key())
    }

    fn path(self) -> String {
        format!("{DATACENTERS}.{}.spec", self.name)
    }
}

/// The fields that differ between two versions of a datacenter and that Trowel does not read, such as its images.
pub fn unread_changes(before: &Value, after: &Value) -> Vec<String> {
    let changed = patch::between(before, after).unwrap_or_default();
    let keys =
        |object: &Value| Vec::from_iter(object.as_object().into_iter().flat_map(|fields| fields.keys().cloned()));
    // The other fields beside the spec only say where the datacenter is.
    let mut fields = Vec::from_iter(changed.get("node").map(|_| "node".to_owned()));
    for key in keys(&changed["spec"]).into_iter().filter(|key| key != INTERVAL) {
        match Cloud::ALL.into_iter().find(|cloud| cloud.key() == key) {
            Some(cloud) => {
                let unread = keys(&changed["spec"][&key])
                    .into_iter()
                    .filter(|field| !cloud.datacenter_fields().contains(&field.as_str()));
                fields.extend(unread.map(|field| format!("spec.{key}.{field}")));
            }
            None => fields.push(format!("spec.{key}")),
        }
    }
    fields
}

impl Default for Interval {
    fn default() -> Self {
        Self::Every(Duration::from_secs(6 * 3600))
    }
}

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::stated(text).map(Option::unwrap_or_default)
    }
}

impl Interval {
    /// Parses a duration as Go does. Zero means that no interval is stated, and a negative one means never.
    fn stated(text: &str) -> Result<Option<Self>, String> {
        let nanos = time::go_duration(text).ok_or_else(|| format!("{text:?} is not a duration such as 6h"))?;
        Ok(match u64::try_from(nanos) {
            Ok(0) => None,
            Ok(nanos) => Some(Self::Every(Duration::from_nanos(nanos))),
            Err(_) => Some(Self::Never),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_six_hours_unless_set_and_never_if_negative() {
        let every = |seconds| Ok(Interval::Every(Duration::from_secs(seconds)));
        let parsed = ["0", "0s", "1h30m", "-1s"].map(str::parse::<Interval>);
        assert_eq!(parsed, [every(21_600), every(21_600), every(5400), Ok(Interval::Never)]);
        assert!(["", "6", "1d", "daily"].iter().all(|text| text.parse::<Interval>().is_err()));
    }

    #[test]
    fn an_excerpt_has_no_other_datacenter_and_no_unread_field() {
        let datacenters = json!({
            "a": {"node": {"httpProxy": "secret"}, "spec": {"aws": {"region": "r", "images": {"u": "ami"}}}},
            "b": {"spec": {"vsphere": {"infraManagementUser": {"password": "secret"}}}},
        });
        let seed = json!({"metadata": {"name": "s", "namespace": "n"}, "spec": {"datacenters": datacenters}});
        let excerpt = |dc| Datacenter::excerpt(Cluster(&json!({"spec": {"cloud": {"dc": dc}}})), &seed)["spec"].take();
        assert_eq!(excerpt("a"), json!({"datacenters": {"a": {"spec": {"aws": {"region": "r"}}}}}));
        assert_eq!(excerpt("b"), json!({"datacenters": {"b": {"spec": {"vsphere": {}}}}}));
        assert_eq!(excerpt("c"), json!({"datacenters": {}}));
    }
}
