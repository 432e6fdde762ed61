//! The pool hash, which ends the name of a MachineClass. A new name rolls the pool's nodes, so every
//! byte here must be Gardener's.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;
use trowel_api::text::sha256;

use super::Pool;
use crate::{Cluster, Quantity, Version, go_time};

/// Three releases of Gardener that each made the first hash in another way.
pub const V1_21: Version = Version(1, 21);
pub const V1_81: Version = Version(1, 81);
pub const V1_145: Version = Version(1, 145);

/// From this release on, `systemReserved` is no longer added to `kubeReserved`.
const V1_141: Version = Version(1, 141);
const ROTATIONS: [&str; 2] = ["certificateAuthorities", "serviceAccountKey"];
/// How many hexadecimal digits a hash has in the name of a class.
const NAME_HASH_LENGTH: usize = 5;
/// How many it has in `status.inPlaceUpdates`, and in the name of a node-agent Secret.
const STATUS_HASH_LENGTH: usize = 16;

/// What a provider adds to a pool's hash.
#[derive(Clone, Default)]
pub struct Additions {
    /// For a rolling pool with a `nodeAgentSecretName`.
    pub rolling: Vec<String>,
    /// For a rolling pool without one, which has Gardener's first hash.
    pub first: Vec<String>,
    pub in_place: Vec<String>,
    /// What earlier releases of the provider's Go extension added for this very pool, in place of `rolling` or
    /// `in_place`.
    pub former: Vec<Vec<String>>,
}

impl Additions {
    /// For a provider that has always added these items to every rolling pool, and nothing to an in-place one.
    pub fn to_rolling_pools(items: Vec<String>) -> Self {
        Self { first: items.clone(), rolling: items, ..Self::default() }
    }
}

/// What goes into the hashes of one pool.
#[derive(Clone, Copy)]
pub struct Hashes<'a> {
    pool: &'a Pool,
    shoot: &'a Value,
    kubernetes: Version,
    gardener: Option<Version>,
    counts_system_reserved: bool,
}

impl<'a> Hashes<'a> {
    /// `None` if there is no Kubernetes version to hash. An in-place pool must state its own.
    pub fn of(pool: &'a Pool, cluster: Cluster<'a>) -> Option<Self> {
        let shoot_version = if pool.is_in_place() { None } else { cluster.kubernetes_version() };
        let kubernetes = pool.kubernetes_version.or(shoot_version)?;
        let gardener = cluster.gardener_version();
        let counts_system_reserved = gardener.is_none_or(|version| version < V1_141);
        Some(Self { pool, shoot: cluster.shoot(), kubernetes, gardener, counts_system_reserved })
    }

    pub fn kubernetes(self) -> Version {
        self.kubernetes
    }

    /// The hash that the pool's fields call for.
    pub fn current(self, added: &Additions) -> String {
        let extra = if self.pool.is_in_place() { &added.in_place } else { &added.rolling };
        self.by_agent_secret(extra).unwrap_or_else(|| self.first(V1_145, false, &added.first))
    }

    /// What earlier releases of the provider's Go extension make of the very same pool.
    pub fn of_former_extensions(self, added: &Additions) -> Vec<String> {
        added.former.iter().filter_map(|extra| self.by_agent_secret(extra)).collect()
    }

    /// `None` for a pool that has the first hash.
    fn by_agent_secret(self, extra: &[String]) -> Option<String> {
        let secret = self.pool.node_agent_secret_name.as_ref();
        if self.pool.is_in_place() {
            return Some(self.in_place(secret.map(String::as_str), extra));
        }
        Some(combine([secret?].into_iter().chain(extra), NAME_HASH_LENGTH))
    }

    /// What Gardener's earlier algorithms make of the very same pool. A class that bears one needs no roll.
    ///
    /// The oldest algorithm ignores rotations of credentials, and would hide one that has just begun. It therefore
    /// counts only if the version `gardener` had no rotations yet.
    pub fn former(self, added: &Additions, gardener: Option<Version>) -> Vec<String> {
        let mut hashes = Vec::new();
        if self.pool.is_in_place() {
            let secret = self.pool.node_agent_secret_name.as_deref();
            for counts_system_reserved in [false, true] {
                let variant = Self { counts_system_reserved, ..self };
                hashes.push(variant.in_place(None, &added.in_place));
                hashes.push(variant.in_place(secret, &added.in_place));
            }
            return hashes;
        }
        let mut releases = vec![V1_145, V1_81];
        if gardener.is_some_and(|version| version < Version(1, 37)) {
            releases.push(V1_21);
        }
        for release in releases {
            for with_config in [false, true] {
                hashes.push(self.first(release, with_config, &added.first));
            }
        }
        hashes
    }

    fn in_place(self, node_agent_secret: Option<&str>, extra: &[String]) -> String {
        let status = self.status();
        combine(
            node_agent_secret.into_iter().chain([status.as_str()]).chain(extra.iter().map(String::as_str)),
            NAME_HASH_LENGTH,
        )
    }

    /// The hash for `status.inPlaceUpdates`, where gardenlet compares it with its own.
    pub fn status(self) -> String {
        let mut items = vec![self.kubernetes.to_string(), self.pool.machine_image.version.clone()];
        items.extend(self.rotations());
        items.extend(self.kubelet_settings());
        combine(items, STATUS_HASH_LENGTH)
    }

    /// The kubelet settings that call for new or updated nodes, as Gardener spells them.
    pub fn kubelet_settings(self) -> Vec<String> {
        let Some(kubelet) = &self.pool.kubelet_config else { return Vec::new() };
        let mut reservations = Vec::from_iter(&kubelet.kube_reserved);
        if self.counts_system_reserved {
            reservations.extend(&kubelet.system_reserved);
        }
        let mut items = Vec::new();
        if !reservations.is_empty() {
            let total = |key| {
                let amounts = reservations.iter().filter_map(|reserved| reserved.get(key)).cloned();
                amounts
                    .reduce(|sum, amount| sum.plus(&amount))
                    .map_or("<nil>".to_owned(), |sum| sum.as_str().to_owned())
            };
            items.push(["cpu", "memory", "pid", "ephemeralStorage"].map(total).join("-"));
        }
        if let Some(limits) = &kubelet.eviction_hard {
            let keys =
                ["imageFSAvailable", "imageFSInodesFree", "memoryAvailable", "nodeFSAvailable", "nodeFSInodesFree"];
            items.push(keys.map(|key| limits.get(key).map_or("", String::as_str)).join("-"));
        }
        items.extend(kubelet.cpu_manager_policy.clone());
        items
    }

    /// The name that gardenlet gives the node-agent Secret of a rolling pool. For an in-place pool it never changes.
    pub fn agent_secret_name(self) -> String {
        let name = format!("gardener-node-agent-{}", self.pool.name);
        if self.pool.is_in_place() {
            return name;
        }
        let mut items = self.first_items(self.gardener.unwrap_or(V1_145), false, &[]);
        items.extend(self.kubelet_settings());
        format!("{name}-{}", combine(items, STATUS_HASH_LENGTH))
    }

    /// Each field of the Shoot that calls for new or updated nodes, with its value. It is empty if it is not set.
    pub fn inputs(self) -> Vec<(&'static str, String)> {
        let pool = self.pool;
        let kubelet = pool.kubelet_config.as_ref();
        let amounts = |amounts: Option<&BTreeMap<String, Quantity>>| pairs(amounts, Quantity::as_str);
        let time = |kind| self.rotation_time(kind).map(|time| time.to_string()).unwrap_or_default();
        let system_reserved =
            kubelet.and_then(|kubelet| kubelet.system_reserved.as_ref()).filter(|_| self.counts_system_reserved);
        vec![
            ("kubernetesVersion", self.kubernetes.to_string()),
            ("machineType", pool.machine_type.clone()),
            ("machineImage.name", pool.machine_image.name.clone()),
            ("machineImage.version", pool.machine_image.version.clone()),
            ("volume.size", pool.volume.as_ref().map(|volume| volume.size.clone()).unwrap_or_default()),
            ("volume.type", pool.volume.as_ref().and_then(|volume| volume.r#type.clone()).unwrap_or_default()),
            ("cri.name", self.runtime().unwrap_or_default().to_owned()),
            ("the rotation of certificateAuthorities", time(ROTATIONS[0])),
            ("the rotation of serviceAccountKey", time(ROTATIONS[1])),
            ("nodeLocalDNS.enabled", self.counts_local_dns(self.gardener.unwrap_or(V1_145)).to_string()),
            ("kubelet.kubeReserved", amounts(kubelet.and_then(|kubelet| kubelet.kube_reserved.as_ref()))),
            ("kubelet.systemReserved", amounts(system_reserved)),
            ("kubelet.evictionHard", pairs(kubelet.and_then(|kubelet| kubelet.eviction_hard.as_ref()), String::as_str)),
            (
                "kubelet.cpuManagerPolicy",
                kubelet.and_then(|kubelet| kubelet.cpu_manager_policy.clone()).unwrap_or_default(),
            ),
        ]
    }

    /// When the latest rotation of the Shoot's credentials began for this pool.
    pub fn last_rotation(self) -> Option<Timestamp> {
        self.rotation_times().max()
    }

    /// Whether a rotation will count as prepared once this pool has new nodes.
    pub fn is_awaited_by_rotation(self) -> bool {
        ROTATIONS.into_iter().any(|kind| {
            let rotation = &self.shoot["status"]["credentials"]["rotation"][kind];
            let is_under_way = rotation["phase"] == "Preparing" || rotation["phase"] == "WaitingForWorkersRollout";
            is_under_way && named(&rotation["pendingWorkersRollouts"], &self.pool.name).is_none()
        })
    }

    /// The hash of a pool with no `nodeAgentSecretName`, as that `release` of Gardener made it.
    pub fn first(self, release: Version, with_config: bool, extra: &[String]) -> String {
        combine(self.first_items(release, with_config, extra), NAME_HASH_LENGTH)
    }

    fn first_items(self, release: Version, with_config: bool, extra: &[String]) -> Vec<String> {
        let pool = self.pool;
        let spec = &self.shoot["spec"];
        let shoot_version = spec["kubernetes"]["version"].as_str().and_then(|version| version.parse().ok());
        let kubernetes =
            if release < Version(1, 37) { shoot_version.unwrap_or(self.kubernetes) } else { self.kubernetes };
        let image = format!("{}{}", pool.machine_image.name, pool.machine_image.version);

        let mut items = vec![kubernetes.to_string(), pool.machine_type.clone(), image];
        if let Some(volume) = &pool.volume {
            items.push(volume.size.clone());
            items.extend(volume.r#type.clone());
        }
        if with_config && !pool.provider_config.is_null() {
            items.push(as_served(&pool.provider_config));
        }
        items.extend_from_slice(extra);

        let skips_docker = (Version(1, 26)..=Version(1, 88)).contains(&release);
        if let Some(runtime) = self.runtime()
            && !(skips_docker && runtime == "docker")
        {
            items.push(runtime.to_owned());
        }
        if release >= Version(1, 49) {
            items.extend(self.rotations());
            if self.counts_local_dns(release) {
                items.push("node-local-dns".to_owned());
            }
        }
        items
    }

    fn runtime(self) -> Option<&'a str> {
        named(&self.shoot["spec"]["provider"]["workers"], &self.pool.name)?["cri"]["name"].as_str()
    }

    /// Whether node-local DNS is on, and is of a kind that only new nodes can get.
    fn counts_local_dns(self, release: Version) -> bool {
        let spec = &self.shoot["spec"];
        let proxy = &spec["kubernetes"]["kubeProxy"];
        let needs_roll = release < Version(1, 126)
            || self.kubernetes < Version(1, 34)
            || (proxy["enabled"] == true && proxy["mode"] == "IPVS");
        spec["systemComponents"]["nodeLocalDNS"]["enabled"] == true && needs_roll
    }

    fn rotations(self) -> impl Iterator<Item = String> {
        self.rotation_times().map(go_time)
    }

    fn rotation_times(self) -> impl Iterator<Item = Timestamp> {
        ROTATIONS.into_iter().filter_map(move |kind| self.rotation_time(kind))
    }

    /// A pool whose part in a rotation is still pending keeps the time of the one before.
    fn rotation_time(self, kind: &str) -> Option<Timestamp> {
        let rotation = &self.shoot["status"]["credentials"]["rotation"][kind];
        let entry = named(&rotation["pendingWorkersRollouts"], &self.pool.name).unwrap_or(rotation);
        entry["lastInitiationTime"].as_str()?.parse().ok()
    }
}

/// Such as `cpu=80m, memory=1Gi`. A map that is there but empty enters the hash too.
fn pairs<T>(map: Option<&BTreeMap<String, T>>, text: impl Fn(&T) -> &str) -> String {
    match map {
        Some(map) if map.is_empty() => "{}".to_owned(),
        _ => Vec::from_iter(map.into_iter().flatten().map(|(key, value)| format!("{key}={}", text(value)))).join(", "),
    }
}

/// The bytes that the API server sends for a value: compact, keys sorted, and safe inside HTML.
pub fn as_served(value: &Value) -> String {
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(value.to_string(), escape)
}

/// Hashes each item, then hashes the joined hashes, and keeps the first `length` digits.
fn combine(items: impl IntoIterator<Item = impl AsRef<str>>, length: usize) -> String {
    sha256(&items.into_iter().map(|item| sha256(item.as_ref())).collect::<String>())[..length].to_owned()
}

fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    list.as_array()?.iter().find(|entry| entry["name"] == name)
}
