//! No plan is silent about a document that it has left out, or a field that it has not understood.

use serde_json::{Value, json};

use super::on_files;
use crate::support::{
    assert_contains,
    kubermatic::Site,
    merged,
    nodes::{Nodes, pool, worker_config},
    process::{run, trowel},
    upstream_data,
    world::World,
};

fn object(api_version: &str, kind: &str, namespace: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": "stray"}})
}

#[tokio::test]
async fn a_document_or_a_file_that_was_not_planned_is_an_error() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    let url = &world.service.url;
    let own = &world.shoot.name;
    let beside = |document: Value| [world.objects(), vec![document]].concat();
    for (document, saying) in [
        (object("core.gardener.cloud/v1beta1", "Seed", ""), "does not read the kind Seed of core.gardener.cloud"),
        (object("cluster.k8s.io/v1alpha1", "MachineDeployment", own), "does not read the kind MachineDeployment"),
        (object("extensions.gardener.cloud/v1alpha1", "Cluster", ""), "no cluster is planned in the namespace stray"),
        (object("v1", "Secret", "shoot--other"), "no cluster is planned in the namespace shoot--other"),
    ] {
        let said = on_files(&["plan"], url, &beside(document.clone())).await.exited(1).stdout;
        assert!(said.contains("error: standard input:4: ") && !said.contains("No changes"), "{said}");
        assert_contains(said, saying);
        let output = on_files(&["plan", "-o", "json"], url, &beside(document)).await.exited(1).json();
        assert_eq!(output["summary"]["notPlanned"], 1, "{output}");
    }
    on_files(&["plan"], url, &beside(object("v1", "Namespace", ""))).await.exited(0);
    on_files(&["plan"], url, &beside(object("v1", "Secret", own))).await.exited(0);

    let file = tempfile::NamedTempFile::new().unwrap();
    for content in ["# to be written\n".to_owned(), object("v1", "Secret", own).to_string()] {
        std::fs::write(&file, content).unwrap();
        let ran = on_files(&["plan", "-f", file.path().to_str().unwrap()], url, &world.objects()).await;
        assert_contains(ran.exited(1).stdout, "it holds nothing that a plan reads");
    }

    let misspelt = beside(object("extensions.gardener.cloud/v1alpha1", "Wroker", own));
    assert_contains(on_files(&["delete"], url, &misspelt).await.exited(1).stderr, "kind must be spelled Worker");
    let mut leaving = world.objects();
    leaving[0]["metadata"]["annotations"] = json!({"gardener.cloud/operation": "migrate"});
    assert_contains(on_files(&["plan"], url, &leaving).await.exited(1).stdout, "Skipped, so nothing was planned.");
}

#[tokio::test]
async fn a_misspelt_field_is_named_and_nothing_is_done() {
    let nodes = Nodes::simulated().await;
    let metal = Nodes::metal().await;
    let site = Site::simulated("aws").await;
    let infrastructure = &nodes.world.shoot.infrastructure;
    let worker = &nodes.seed.subject;
    let in_pool = |fields| json!({"spec": {"pools": [pool("a", json!({})), pool("b", fields)]}});
    let datacenter = json!({"spec": {"datacenters": {"dc": {"spec": {"openstack": {"nodePortsAllowedIPrange": ""}}}}}});
    let cases = [
        (
            infrastructure,
            json!({"spec": {"sshPublickey": ""}}),
            "spec.sshPublickey: is not a known field (did you mean sshPublicKey?)",
        ),
        (infrastructure, json!({"metadata": {"anotations": {"a": "b"}}}), "metadata.anotations"),
        (worker, in_pool(json!({"replicas": 3})), "spec.pools[1].replicas: is not a known field"),
        (worker, in_pool(json!({"machineImage": {"verison": "2.0"}})), "spec.pools[1].machineImage.verison"),
        (worker, in_pool(json!({"taints": [{"efect": "NoSchedule"}]})), "spec.pools[1].taints[0].efect"),
        (
            worker,
            in_pool(worker_config(json!({"nodeTemplate": {"capacty": {}}}))),
            "providerConfig.nodeTemplate.capacty",
        ),
        (worker, json!({"metadata": {"resourceVersion": "7"}, "spec": {"pool": []}}), "did you mean pools?"),
        (
            &metal.world.shoot.infrastructure,
            json!({"spec": {"providerConfig": {"firewall": {"egresRules": []}}}}),
            "firewall.egresRules",
        ),
        (
            &site.cluster,
            json!({"spec": {"cloud": {"aws": {"securityGroupId": "sg-1"}}}}),
            "spec.cloud.aws.securityGroupId",
        ),
        (&site.cluster, json!({"spec": {"componentsOverride": {"apiserver": {"nodeportRange": ""}}}}), "nodeportRange"),
        (&site.seed, datacenter, "did you mean nodePortsAllowedIPRange?"),
        (&site.secret, json!({"stringdata": {"password": "hunter2"}}), "stringdata"),
    ];
    for (right, mistake, saying) in cases {
        let objects = [nodes.world.objects(), vec![merged(right.clone(), mistake)]].concat();
        for command in ["plan", "reconcile"] {
            let said = on_files(&[command], &nodes.world.service.url, &objects).await.exited(1).stderr;
            assert!(said.starts_with("error: standard input:4: ") && !said.contains("hunter2"), "{said}");
            assert_contains(said, saying);
        }
    }
    assert!(nodes.world.writes().is_empty());

    // What an API server has printed may be of a newer Gardener.
    let mut printed = nodes.world.objects();
    printed[0] = merged(printed[0].clone(), json!({"metadata": {"resourceVersion": "7"}, "spec": {"futureField": 1}}));
    let ran = on_files(&["plan"], &nodes.world.service.url, &printed).await.exited(2);
    assert_contains(ran.stderr, "warning: standard input:1: spec.futureField");
}

/// A value with every field that the schema has.
fn with_all_fields(schema: &Value) -> Value {
    if let Some(fields) = schema["properties"].as_object() {
        Value::from_iter(fields.iter().map(|(name, schema)| (name.clone(), with_all_fields(schema))))
    } else if schema["items"].is_object() {
        json!([with_all_fields(&schema["items"])])
    } else if schema["additionalProperties"].is_object() {
        json!({"any": with_all_fields(&schema["additionalProperties"])})
    } else {
        json!("x")
    }
}

#[tokio::test]
async fn no_field_of_upstreams_crds_is_refused() {
    let mut manifests = String::new();
    for file in [
        "gardener/crds/extensions.gardener.cloud_infrastructures.yaml",
        "gardener/crds/extensions.gardener.cloud_workers.yaml",
        "kubermatic/crd/kubermatic.k8c.io_clusters.yaml",
        "kubermatic/crd/kubermatic.k8c.io_seeds.yaml",
    ] {
        let Some(path) = upstream_data(file) else { return };
        let crd: Value = serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        let group = crd["spec"]["group"].as_str().unwrap();
        let version = &crd["spec"]["versions"][0];
        let mut object = with_all_fields(&version["schema"]["openAPIV3Schema"]);
        assert!(object["spec"].as_object().unwrap().len() > 4);
        object["apiVersion"] = json!(format!("{group}/{}", version["name"].as_str().unwrap()));
        object["kind"] = crd["spec"]["names"]["kind"].clone();
        object["metadata"] = json!({"name": "all", "namespace": "all"});
        manifests += &format!("{object}\n");
    }
    let ran = run(&mut trowel(&["reconcile", "--print-request", "-f", "-"]), &manifests).await.exited(0);
    assert_eq!(ran.stderr, "");
}
