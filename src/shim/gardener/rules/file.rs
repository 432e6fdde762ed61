//! The grammar of `policy.yaml`, whose opening comment says what each word means.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use serde_json::Value;
use trowel_api::Operation;

use super::Shape;
use crate::kinds::Kind;

const TEXT: &str = include_str!("../policy.yaml");

pub static FILE: LazyLock<File> = LazyLock::new(|| {
    static TREE: LazyLock<Value> = LazyLock::new(|| serde_saphyr::from_str(TEXT).expect("policy.yaml is YAML"));
    File::deserialize(&*TREE).expect("policy.yaml follows its grammar")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", bound = "'de: 'static")]
pub struct File {
    /// Each kind's plural, by API version and kind.
    api_versions: BTreeMap<&'static str, BTreeMap<&'static str, &'static str>>,
    follows: BTreeMap<String, Vec<String>>,
    pub worker_patches_infrastructure: Vec<String>,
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
        self.api_versions.iter().find_map(|(api_version, plurals)| {
            let (kind, plural) = plurals.get_key_value(name)?;
            Some(Kind::new(api_version, kind, plural))
        })
    }

    /// The further kinds whose changes a Worker of this type must hear of.
    pub fn followed_kinds(&self, r#type: &str) -> Vec<Kind> {
        self.follows.get(r#type).into_iter().flatten().filter_map(|name| self.kind(name)).collect()
    }
}
