//! Upstream's test vectors for Workers.

use serde::Deserialize;
use serde_json::{Value, json};
use trowel_api::{Operation::Reconcile, names, patch, v1::outcome};
use trowel_gardener::{
    Cluster, Quantity, go_time,
    worker::{
        Allowance, Pool, Zone, disk_size,
        hash::{Additions, Hashes, V1_21, V1_81, V1_145},
        state::MachineState,
    },
};
use trowel_sandbox::Fault;

use crate::support::{
    cloud::text,
    faults::reply,
    merged,
    nodes::{Nodes, pool, server_group, worker_config},
    read_json, upstream_data,
};

fn vectors(folder: &str) -> Option<Value> {
    upstream_data(&format!("{folder}/vectors.json")).map(read_json)
}

fn cases(list: &Value) -> &[Value] {
    list.as_array().filter(|cases| !cases.is_empty()).unwrap()
}

fn texts(list: &Value) -> Vec<String> {
    Vec::deserialize(list).unwrap_or_default()
}

fn hash(case: &Value, of: impl Fn(Hashes<'_>, &Pool) -> String) -> Value {
    let rest = json!({"machineType": "", "machineImage": {"name": ""}, "minimum": 0, "maximum": 0, "maxSurge": 0, "maxUnavailable": 0});
    let pool = Pool::deserialize(merged(rest, case["pool"].clone())).unwrap();
    json!(Hashes::of(&pool, Cluster(&json!({"spec": {"shoot": case["shoot"]}}))).map(|hashes| of(hashes, &pool)))
}

#[test]
fn all_three_pool_hashes_are_gardeners() {
    let Some(vectors) = vectors("gardener") else { return };
    for case in cases(&vectors["poolHashV1"]) {
        let release = [("run:v21", V1_21), ("run:v81", V1_81), ("run:v145", V1_145)]
            .into_iter()
            .find(|(name, _)| case["source"] == *name);
        assert_eq!(
            hash(case, |hashes, _| hashes.first(release.unwrap().1, true, &texts(&case["additionalData"]))),
            case["expected"],
            "{case}"
        );
    }
    for case in cases(&vectors["inPlaceStatusHash"]) {
        let case = &merged(case.clone(), json!({"pool": {"updateStrategy": "AutoInPlaceUpdate"}}));
        assert_eq!(hash(case, |hashes, _| hashes.status()), case["expected"], "{case}");
    }
    for case in cases(&vectors["poolHashV2"]).iter().chain(cases(&vectors["poolHashInPlace"])) {
        let in_place = texts(&case["additionalDataInPlace"]);
        let added = Additions { in_place, ..Additions::to_rolling_pools(texts(&case["additionalData"])) };
        let ours = hash(case, |hashes, _| hashes.current(&added));
        // Where today's Gardener refuses a pool for lack of a Secret's name, the hash is that of v1.145.
        let older = hash(case, |hashes, _| hashes.former(&added, None).remove(0));
        assert_eq!(&ours, if case["error"].is_string() { &older } else { &case["expected"] }, "{case}");
    }
}

#[test]
fn quantities_times_shares_sizes_and_the_state_are_read_as_gardener_reads_them() {
    let Some(vectors) = vectors("gardener") else { return };
    for case in cases(&vectors["quantityString"]) {
        assert_eq!(json!(Quantity::deserialize(&case["input"]).unwrap()), case["expected"]);
    }
    for case in cases(&vectors["timeString"]) {
        assert_eq!(go_time(text(&case["input"]).parse().unwrap()), case["expected"]);
    }
    for case in cases(&vectors["diskSize"]) {
        assert_eq!(json!(disk_size(&text(&case["input"]))), case["expected"]);
    }
    for case in cases(&vectors["distributeOverZones"]).iter().chain(cases(&vectors["distributeIntOrPercent"])) {
        let [of, total] = ["zones", "total"].map(|field| case[field].as_u64().unwrap_or(0) as u32);
        let allowance = Allowance::deserialize(case.get("size").unwrap_or(&case["value"])).unwrap();
        assert_eq!(
            Value::from_iter((0..of).map(|index| Zone { index, of }.allowance(allowance, total))),
            case["expectedPerZone"],
            "{case}"
        );
    }
    for case in cases(&vectors["machineState"]) {
        let state = MachineState::open(&case["envelope"]).unwrap();
        assert_eq!(state, MachineState::open(&case["expectedPlain"]).unwrap());
        assert_eq!(state.machine_deployments.values().next().unwrap().machines.len(), 1);
    }
}

/// One pool, in a server group of this ID if there is one, as far as its objects are written.
async fn written(mut nodes: Nodes, group: &Value, config: Value, more: Value) -> Nodes {
    let name = text(more.get("name").unwrap_or(&json!("cpu")));
    let config = merged(config, json!({"serverGroup": group.is_string().then(|| json!({"policy": "affinity"}))}));
    nodes.pools(&[pool(&name, merged(worker_config(config), more))]);
    if group.is_string() {
        let entry = json!({"poolName": name, "id": group, "name": "n", "policies": ["affinity"]});
        nodes.seed.subject["status"] = json!({"providerStatus": {"serverGroupDependencies": [entry]}});
        let list = json!({"server_groups": [entry]});
        nodes
            .world
            .simulator()
            .intercept(move |request| if request.path.ends_with("groups") { reply(200, &list) } else { Fault::None });
    }
    nodes.advance(Reconcile).await;
    nodes
}

fn suffix(nodes: &Nodes) -> String {
    nodes.names("MachineClass")[0].rsplit('-').next().unwrap().to_owned()
}

async fn offering(name: &str, version: &Value, machine_type: &str) -> Nodes {
    let mut nodes = Nodes::simulated().await;
    let images = json!([{"name": name, "versions": [{"version": version, "image": "image"}]}]);
    nodes.world.shoot.profile(json!({"machineImages": images})).cluster["spec"]["cloudProfile"]["spec"]["machineTypes"] =
        json!([{"name": machine_type}]);
    nodes
}

#[tokio::test]
async fn openstacks_hashes_names_and_deployments_are_the_go_extensions() {
    let Some(vectors) = vectors("openstack") else { return };
    let agent = json!({"nodeAgentSecretName": vectors["rollingHash"]["nodeAgentSecretName"]});
    for case in cases(&vectors["rollingHash"]["cases"]) {
        let config = json!({"machineLabels": case["machineLabels"], "additionalSecurityGroups": case["additionalSecurityGroups"]});
        assert_eq!(
            suffix(&written(Nodes::simulated().await, &case["serverGroupID"], config, agent.clone()).await),
            case["hash"]
        );
    }

    let in_place = &vectors["inPlaceHash"];
    let version = &vectors["inPlaceHash"]["machineImageVersion"];
    let common = merged(
        agent,
        json!({"kubernetesVersion": in_place["kubernetesVersion"], "machineImage": {"name": "my-os", "version": version}, "machineType": "large"}),
    );
    let mut nodes = offering("my-os", version, "large").await;
    nodes.shoot(json!({"spec": {"provider": {"workers": [{"name": "cpu", "cri": {"name": "containerd"}}]}}}));
    let mut nodes = written(nodes, &json!("id1"), json!({}), common.clone()).await;
    nodes.pool(json!({"nodeAgentSecretName": null})).reconcile().await;
    assert_eq!(suffix(&nodes), vectors["legacyHash"]["hash"]);

    let deployments = &vectors["machineDeployments"];
    for case in cases(&deployments["pools"]) {
        let mut nodes = offering("my-os", version, "large").await;
        nodes.shoot(json!({"status": {"technicalID": deployments["technicalID"]}}));
        let mut nodes = written(
            nodes,
            &Value::Null,
            json!({}),
            merged(merged(common.clone(), case.clone()), json!({"zones": deployments["zones"]})),
        )
        .await;
        nodes.reconcile().await;
        let ours = nodes.seed.of_kind("MachineDeployment").zip(cases(&nodes.status()["machineDeployments"])).map(|(deployment, announced)| {
            let strategy = &deployment["spec"]["strategy"];
            let limits = strategy.get("rollingUpdate").unwrap_or(&strategy["inPlaceUpdate"]);
            let class = &deployment["spec"]["template"]["spec"]["class"]["name"];
            merged(announced.clone(), json!({"className": class, "maxSurge": limits["maxSurge"], "maxUnavailable": limits["maxUnavailable"]}))
        });
        assert_eq!(Value::from_iter(ours), case["expected"]);
        if case["updateStrategy"].is_string() {
            assert_eq!(
                json!([suffix(&nodes), nodes.status()["inPlaceUpdates"]["workerPoolToHashMap"]["pool-2"]]),
                json!([in_place["hash"], in_place["inner"]])
            );
        }
    }

    for case in cases(&vectors["serverGroupNames"]["cases"]) {
        let mut nodes = Nodes::simulated().await;
        nodes.shoot(json!({"metadata": {"uid": vectors["serverGroupNames"]["shootUID"]}}));
        nodes.pools(&[pool(&text(&case["pool"]), server_group(&text(&case["policy"])))]).reconcile().await;
        assert_eq!(nodes.server_groups().await[0]["name"], case["name"]);
    }
}

#[tokio::test]
async fn openstacks_images_tags_and_error_codes_are_the_go_extensions() {
    let Some(vectors) = vectors("openstack") else { return };
    for case in cases(&vectors["imageLookup"]["cases"]) {
        let mut nodes = Nodes::simulated().await;
        nodes.world.shoot.profile(json!({"machineImages": vectors["imageLookup"]["machineImages"]}));
        nodes.seed.subject["spec"]["region"] = case["region"].clone();
        nodes.pool(json!({"machineImage": {"name": "flatcar", "version": case["version"]}, "architecture": case["architecture"]})).advance(Reconcile).await;
        let found = nodes.seed.of_kind("MachineClass").next().map(|class| &class["providerSpec"]["spec"]);
        assert_eq!(
            json!(found.map(|spec| patch::pruned(&json!({"id": spec["imageID"], "image": spec["imageName"]})))),
            case["result"],
            "{case}"
        );
    }

    let keys = &vectors["tagKeys"]["cases"];
    let mut nodes = Nodes::running(&[pool("cpu", json!({"labels": keys}))]).await;
    for tag in keys.as_object().unwrap().values() {
        assert_eq!(&nodes.class_of("cpu-z1")["providerSpec"]["spec"]["tags"][text(tag)], tag);
    }

    for case in cases(&vectors["errorCodesAsserted"]["cases"]) {
        let failed = json!([{"name": "m", "lastOperation": {"description": case["message"]}}]);
        let reply = nodes
            .edit("MachineDeployment", "cpu-z1", json!({"status": {"failedMachines": failed}}))
            .advance(Reconcile)
            .await;
        assert!(
            matches!(reply.outcome.result, Some(outcome::Result::Failure(failure)) if json!(failure.codes) == case["codes"]),
            "{case}"
        );
    }
}

#[tokio::test]
async fn a_class_and_its_secret_are_those_of_upstreams_chart() {
    let Some(path) = upstream_data("openstack/rendered-machineclasses.json") else { return };
    let mut nodes = Nodes::simulated().await;
    let namespace = nodes.world.shoot.name.clone();
    let version = "123.4.5-foo+bar123";
    let rendered = read_json(path)
        .to_string()
        .replace("control-plane-namespace", &namespace)
        .replace("\"secret\"", "\"cloudprovider\"")
        .replace("eu-de-1\"", "RegionOne\"");
    let rendered: Vec<Value> = serde_json::from_str(&rendered).unwrap();

    let images = json!([{"name": "my-os", "versions": [{"version": version, "image": "my-image-in-glance"}]}]);
    nodes.world.shoot.profile(json!({"machineImages": images})).cluster["spec"]["cloudProfile"]["spec"]["machineTypes"] =
        json!([{"name": "large"}]);
    nodes.shoot(
        json!({"spec": {"networking": {"pods": "1.2.3.4/5"}}, "status": {"technicalID": "shoot--foobar--openstack"}}),
    );
    nodes.edit("Secret", "user-data", json!({"stringData": {"cloud_config": "some-user-data"}}));
    nodes.seed.subject["spec"]["infrastructureProviderStatus"] = json!({
        "networks": {"id": "network-id", "subnets": [{"purpose": "nodes", "id": "subnetID"}]},
        "node": {"keyName": "key-name"}, "securityGroups": [{"purpose": "nodes", "name": "nodes-sec-group"}],
    });
    let labels = [("vmspec/c", "rabarber1"), ("vmspec/a", "blabla")]
        .map(|(name, value)| json!({"name": name, "value": value, "triggerRollingOnUpdate": true}));
    let config = json!({"machineLabels": labels, "additionalSecurityGroups": ["sg-b", "sg-a"], "nodeTemplate": {"virtualCapacity": {"example.com/dongle": 2}}});
    let more = json!({
        "name": "pool-1", "machineType": "large", "machineImage": {"name": "my-os", "version": version}, "zones": ["eu-de-1a", "eu-de-1b"],
        "nodeAgentSecretName": "node-agent-secret-name", "volume": {"size": "64Gi", "type": "premium"},
        "nodeTemplate": {"capacity": {"cpu": "8", "gpu": "1", "memory": "128Gi"}},
    });
    let nodes = written(nodes, &json!("id1"), config, more).await;
    let expected: Vec<_> = rendered.iter().filter(|object| names(object).1.contains("-z2-")).collect();
    assert_eq!(expected.len(), 2);
    for object in expected {
        let ours = nodes.get(&text(&object["kind"]), names(object).1).clone();
        assert_eq!(&merged(ours, json!({"metadata": {"generation": null}})), object);
    }
}
