//! The grammar of `policy.yaml`, whose opening comment says what each word means.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use serde_json::Value;
use trowel_api::Operation;

use super::Shape;
use crate::kinds::{self, Kind};

const TEXT: &str = include_str!("../policy.yaml");

pub static FILE: LazyLock<File> = LazyLock::new(|| {
    static TREE: LazyLock<Value> = LazyLock::new(|| serde_saphyr::from_str(TEXT).expect("policy.yaml is YAML"));
    File::deserialize(&*TREE).expect("policy.yaml follows its grammar")
});

/// Those that a rule can be about.
const KINDS: [Kind; 15] = [
    kinds::CONFIG_MAP,
    kinds::DEPLOYMENT,
    kinds::FIREWALL,
    kinds::FIREWALL_DEPLOYMENT,
    kinds::FIREWALL_SET,
    kinds::INFRASTRUCTURE,
    kinds::MACHINE,
    kinds::MACHINE_CLASS,
    kinds::MACHINE_DEPLOYMENT,
    kinds::MACHINE_SET,
    kinds::POD,
    kinds::SECRET,
    kinds::WEBHOOKS[0],
    kinds::WEBHOOKS[1],
    kinds::WORKER,
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", bound = "'de: 'static")]
pub struct File {
    api_versions: BTreeMap<String, Vec<String>>,
    pub sections: Vec<Section>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "'de: 'static")]
pub struct Section {
    pub when: Vec<When>,
    pub rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct When {
    pub actuator: Option<&'static str>,
    pub r#type: Option<&'static str>,
    pub operations: Option<Vec<Listed>>,
    pub forced: Option<bool>,
    pub hibernating: Option<bool>,
    pub local_secret: Option<bool>,
}

#[derive(Deserialize)]
pub struct Listed(#[serde(with = "OperationName")] pub Operation);

#[derive(Deserialize)]
#[serde(remote = "Operation", rename_all = "lowercase")]
enum OperationName {
    Reconcile,
    Restore,
    Delete,
    Migrate,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", bound = "'de: 'static")]
pub struct Rule {
    pub kinds: Vec<String>,
    #[serde(default)]
    pub per_pool: bool,
    pub objects: Objects,
    pub allow: Vec<Allow>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Objects {
    Any,
    Named(String),
    Labelled(BTreeMap<String, String>),
    ClusterScoped(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase", bound = "'de: 'static")]
pub enum Allow {
    Read,
    ReadMetadata,
    ReadKeys(Vec<String>),
    Create {
        #[serde(default)]
        name_prefix: String,
        finalizer: Option<String>,
        body: Shape,
    },
    Patch(Shape),
    PatchStatus(Vec<&'static str>),
    RecordPendingCreates,
    Scale,
    RemoveFinalizers(Vec<&'static str>),
    SwapFinalizer {
        from: String,
        to: String,
    },
    RemoveAllFinalizers,
    Disown,
    Delete,
}

impl File {
    pub fn kind(&self, name: &str) -> Option<Kind> {
        let kind = KINDS.into_iter().find(|kind| kind.kind == name)?;
        self.api_versions.get(kind.api_version)?.iter().any(|listed| listed == name).then_some(kind)
    }
}
