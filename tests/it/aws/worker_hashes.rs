//! The pool hash on AWS: today's, and those of older releases, under which a pool must go on running.
//!
//! The items are written out by hand from the Go extension's source, so these tests need none of upstream's files.

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Reconcile, Restore},
    text::sha256,
};

use super::{
    worker::{NOTHING, class_hash, config, pool, rewrite, running},
    worker_classes::{data_volumes, every_field},
};
use crate::support::{assert_contains, merged, nodes::Nodes};

const AGENT: &str = "agent-1";
/// What [`data_volumes`] adds.
const VOLUMES: [&str; 5] = ["true", "100Gi", "io1", "false", "20Gi"];
/// How the text of every config begins.
const VERSION: &str = r#"{"apiVersion":"aws.provider.extensions.gardener.cloud/v1alpha1""#;

pub fn hash_of(items: &[&str]) -> String {
    digest(items)[..5].to_owned()
}

fn digest(items: &[&str]) -> String {
    sha256(&items.iter().map(|item| sha256(item)).collect::<String>())
}

/// The hash of a rolling pool with [`data_volumes`].
fn after_volumes(items: &[&str]) -> String {
    hash_of(&[&[AGENT], &VOLUMES[..], items].concat())
}

fn pool_on(kubernetes: &str, config: Value) -> Value {
    pool(merged(merged(data_volumes(), config), json!({"kubernetesVersion": kubernetes})))
}

fn in_place_status() -> String {
    digest(&["1.33", "1.0"])[..16].to_owned()
}

/// Each pool with the hash that today's release gives it.
fn todays() -> Vec<(Value, String)> {
    let fields = "cpu=2 memory=1073741824 4000 200 z 5000 300 snap-1 arn:profile optional 3 4 1 amdSevSnp=enabled \
                  none cr-1 arn:group capacity-block interface 0 0 efa-only 1 1 2 subnet-x pg-1 host h-1 7 default";
    let text = |rest: &str| after_volumes(&[&format!("{VERSION},\"kind\":\"WorkerConfig\"{rest}}}")]);
    let old = |fields| pool_on("1.33.4", config(fields));
    vec![
        (pool(json!({})), hash_of(&[AGENT])),
        (pool_on("1.34.0", every_field()), after_volumes(&Vec::from_iter(fields.split(' ')))),
        (pool_on("1.34.0", config(json!({}))), after_volumes(&[])),
        (old(json!({})), text("")),
        (
            old(json!({"volume": {"iops": 1}, "networkInterfaces": [{"description": "<&>"}]})),
            text(r#","networkInterfaces":[{"description":"\u003c\u0026\u003e"}],"volume":{"iops":1}"#),
        ),
        (old(json!({"nodeTemplate": {"virtualCapacity": {"a": "1"}}})), text("")),
        (
            old(json!({"nodeTemplate": {"capacity": {"cpu": 1}, "virtualCapacity": {}}})),
            text(r#","nodeTemplate":{"capacity":{"cpu":1}}"#),
        ),
        (
            merged(old(json!({"volume": {"iops": 1}})), json!({"updateStrategy": "AutoInPlaceUpdate"})),
            hash_of(&[AGENT, &in_place_status(), "true"]),
        ),
        (merged(old(json!({})), json!({"nodeAgentSecretName": null})), first_hash("")),
    ]
}

/// Gardener's first hash, of a pool with [`data_volumes`] whose config ends in `rest`.
fn first_hash(rest: &str) -> String {
    let text = format!("{VERSION},\"kind\":\"WorkerConfig\"{rest}}}");
    hash_of(&[&["1.33", "small", "linux1.0", "50Gi", "gp3", &text], &VOLUMES[..]].concat())
}

/// Each release with a pool, and the hash that it gave that pool.
fn older() -> Vec<(&'static str, Value, String)> {
    let some = json!({
        "cpuOptions": {"coreCount": 4, "threadsPerCore": 1}, "iamInstanceProfile": {"name": "own"},
        "instanceMetadataOptions": {"httpTokens": "optional", "httpPutResponseHopLimit": 3}, "volume": {"iops": 4000},
    });
    let iops = || config(json!({"volume": {"iops": 4000}}));
    let iops_text = format!(r#"{VERSION},"kind":"WorkerConfig","volume":{{"iops":4000}}}}"#);
    let virtual_capacity = json!({
        "nodeTemplate": {"capacity": {"memory": "1024Mi"}, "virtualCapacity": {"a": "1"}},
        "dataVolumes": [{"name": "z", "iops": 5000}],
    });
    let encoded_anew = concat!(
        r#"{"NodeTemplate":{"capacity":{"memory":"1Gi"}},"Volume":null,"#,
        r#""DataVolumes":[{"Name":"z","IOPS":5000,"Throughput":null,"SnapshotID":null}],"#,
        r#""IAMInstanceProfile":null,"InstanceMetadataOptions":null,"CpuOptions":null,"CapacityReservation":null}"#,
    );
    let sev_snp = config(json!({"cpuOptions": {"amdSevSnp": "enabled"}, "volume": {"iops": 4000}}));
    let in_place = pool_on("1.33.4", json!({"updateStrategy": "AutoInPlaceUpdate"}));
    vec![
        ("v1.56", pool_on("1.33.4", iops()), first_hash(r#","volume":{"iops":4000}"#)),
        ("v1.57", pool_on("1.32.1", config(some)), after_volumes(&["4", "1", "own", "optional", "3"])),
        ("v1.62", pool_on("1.34.0", iops()), after_volumes(&[&iops_text])),
        ("in place, with all volumes", in_place, hash_of(&[&[AGENT, &in_place_status()], &VOLUMES[..]].concat())),
        ("v1.66", pool_on("1.33.4", config(virtual_capacity)), after_volumes(&[encoded_anew])),
        ("v1.73", pool_on("1.34.0", sev_snp), after_volumes(&["4000"])),
    ]
}

async fn running_under(hash: &str, pool: Value) -> Nodes {
    let mut nodes = running(pool).await;
    let todays = class_hash(&nodes);
    assert_ne!(todays, hash);
    rewrite(&mut nodes, &format!("-z1-{todays}"), &format!("-z1-{hash}"));
    nodes
}

#[tokio::test]
async fn each_branch_of_todays_hash_is_the_go_extensions() {
    for (pool, expected) in todays() {
        assert_eq!(class_hash(&running(pool.clone()).await), expected, "{pool}");
    }
}

#[tokio::test]
async fn a_pool_of_an_older_release_keeps_its_machines_until_it_really_changes() {
    for (release, pool, hash) in older() {
        let mut nodes = running_under(&hash, pool).await;
        let machines = nodes.names("Machine");
        assert_contains(nodes.finish(Reconcile).await.done().warnings(), "keeps the class names of an older pool hash");
        assert_eq!(nodes.writes(), ["patch MachineDeployment cpu-z1"], "{release}: only the note is new");
        assert_eq!(nodes.reconcile().await, NOTHING);

        nodes.move_to_another_seed();
        nodes.finish(Restore).await.done();
        assert_eq!((class_hash(&nodes), nodes.names("Machine")), (hash.clone(), machines), "{release}");

        // The first rolls a rolling pool, and the second updates an in-place one.
        let in_place_change = json!({"machineImage": {"version": "2.0"}});
        nodes.pool(merged(config(json!({"volume": {"iops": 9000}})), in_place_change)).reconcile().await;
        assert_ne!(class_hash(&nodes), hash, "{release}");
    }
}

#[tokio::test]
async fn an_older_hash_is_recognised_in_a_restore_that_has_no_class_to_compare() {
    for (release, pool, hash) in older() {
        let mut nodes = running_under(&hash, pool).await;
        nodes.move_to_another_seed();
        nodes.finish(Restore).await.done();
        assert_eq!(class_hash(&nodes), hash, "{release}");
    }
}

#[tokio::test]
async fn an_older_hash_is_kept_under_a_gardener_of_its_own_time_although_the_worker_has_changed() {
    let (_, pool, hash) = older().remove(1);
    let mut nodes = running_under(&hash, pool).await;
    nodes.shoot(json!({"status": {"gardener": {"version": "v1.113.0"}}}));
    nodes.seed.subject["metadata"]["generation"] = json!(2);
    nodes.pool(json!({"maximum": 5})).reconcile().await;
    assert_eq!(class_hash(&nodes), hash);
}

/// Without a config, today's hash equals an older one of a pool that has only settings which that release ignored.
#[tokio::test]
async fn a_new_setting_that_an_older_hash_ignores_still_rolls_the_pool() {
    let settings = [
        json!({"volume": {"throughput": 200}}),
        json!({"dataVolumes": [{"name": "a", "snapshotID": "snap-1"}]}),
        json!({"nodeTemplate": {"capacity": {"gpu": "1"}}}),
        json!({"cpuOptions": {"amdSevSnp": "enabled"}}),
        json!({"capacityReservation": {"capacityReservationId": "cr-1"}}),
        json!({"instanceMarketOptions": {"marketType": "spot"}}),
        json!({"networkInterfaces": [{"type": "efa"}]}),
        json!({"placement": {"tenancy": "dedicated"}}),
    ];
    for kubernetes in ["1.33.4", "1.34.0"] {
        let mut nodes = running(pool_on(kubernetes, json!({"nodeTemplate": {"capacity": {"gpu": "0"}}}))).await;
        let plain = nodes.seed.clone();
        for setting in &settings {
            nodes.seed = plain.clone();
            nodes.pool(config(setting.clone())).reconcile().await;
            assert_ne!(class_hash(&nodes), after_volumes(&[]), "{setting} on {kubernetes}");
        }
    }
}

#[tokio::test]
async fn a_new_config_rolls_a_pool_that_has_the_first_hash() {
    let mut nodes = running(pool(json!({"nodeAgentSecretName": null}))).await;
    let hash = class_hash(&nodes);
    nodes.pool(config(json!({"volume": {"iops": 4000}}))).reconcile().await;
    assert_ne!(class_hash(&nodes), hash);
}

#[tokio::test]
async fn adding_virtual_capacity_changes_the_class_under_its_old_name() {
    let capacity = config(json!({"nodeTemplate": {"capacity": {"cpu": "2"}}}));
    for kubernetes in ["1.33.4", "1.34.0"] {
        for before in [json!({}), config(json!({})), config(json!({"volume": {"iops": 4000}})), capacity.clone()] {
            let template = json!({"nodeTemplate": {"capacity": {"cpu": "4"}}});
            let mut nodes = running(pool_on(kubernetes, merged(before, template))).await;
            let before = (class_hash(&nodes), nodes.names("Machine"));
            nodes.pool(config(json!({"nodeTemplate": {"virtualCapacity": {"example.com/a": "2"}}}))).reconcile().await;
            assert_eq!((class_hash(&nodes), nodes.names("Machine")), before);
            assert_eq!(nodes.class_of("cpu-z1")["nodeTemplate"]["virtualCapacity"], json!({"example.com/a": "2"}));
        }
    }
}
