//! Planning what people edit: a Shoot, or a CloudProfile. `go/platformtest` holds the verdicts to gardenlet's code.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trowel_api::{LAST_APPLIED, Operation, memory::Memory, patch};
use trowel_gardener::garden::{self, Edit, SeedObjects};

use super::on_files;
use crate::support::{assert_contains, merged, metal::yaml, nodes::Nodes, process::Ran, repository};

/// The Shoot of `examples/garden`, running.
pub struct Garden {
    pub nodes: Nodes,
    /// As it was written by hand.
    pub shoot: Value,
}

fn example(path: &str) -> Vec<Value> {
    yaml(&std::fs::read_to_string(repository().join("examples").join(path)).unwrap())
}

impl Garden {
    /// `more` is merged into the Shoot.
    pub async fn with(more: Value) -> Self {
        let mut nodes = Nodes::simulated().await;
        let mut cluster = example("openstack.yaml").into_iter().find(|object| object["kind"] == "Cluster").unwrap();
        let name = nodes.world.shoot.name.clone();
        let profile = json!({"spec": {"providerConfig": {"keystoneURL": nodes.world.cloud.auth_url}}});
        let live = json!({"status": {"technicalID": name}});
        patch::apply(
            &mut cluster,
            &json!({"metadata": {"name": name}, "spec": {"cloudProfile": profile, "shoot": live}}),
        );

        let shoot = merged(example("garden/shoot.yaml").remove(0), more);
        let submitted = merged(shoot.clone(), json!({"metadata": cluster["spec"]["shoot"]["metadata"]}));
        let mut worker = nodes.seed.subject.clone();
        worker["spec"]["pools"][0]["name"] = json!("replaced");
        let live = SeedObjects { cluster, infrastructure: Value::Null, worker };
        let edit = Edit { shoot: Some(&submitted), cloud_profile: None, now: Timestamp::now() };
        let (derived, _) = garden::derive(&live, edit).unwrap();
        nodes.world.shoot.cluster = derived.cluster;
        nodes.world.reconcile().await;
        let status = json!({"spec": {"infrastructureProviderStatus": nodes.world.shoot.status()["providerStatus"]}});
        nodes.seed = Memory::new(merged(derived.worker, status), nodes.seed.objects().cloned());
        nodes.finish(Operation::Reconcile).await.done();
        nodes.play();
        Self { nodes, shoot }
    }

    /// As `kubectl get` prints it.
    fn printed(&self) -> Value {
        self.nodes.world.shoot.cluster["spec"]["shoot"].clone()
    }

    async fn plan(&self, edit: &Value) -> Ran {
        let objects = [self.nodes.world.objects(), self.nodes.objects(), vec![edit.clone()]].concat();
        on_files(&["plan"], &self.nodes.world.service.url, &objects).await
    }

    /// The verdicts on the pools `cpu` and `db`, each as its first word.
    async fn verdicts(&self, edit: &Value) -> [String; 2] {
        let Ran { stdout, stderr, .. } = self.plan(edit).await;
        ["cpu", "db"].map(|pool| {
            let start = format!(" pool {pool} ");
            let mut lines = stdout.lines().filter(|line| line.starts_with("  ·") || line.starts_with("  !"));
            let verdict =
                lines.find_map(|line| line.split_once(&start)).unwrap_or_else(|| panic!("{stdout}{stderr}")).1;
            verdict.split([':', ',']).next().unwrap().to_owned()
        })
    }
}

const STAYS: &str = "does not roll";
const ROLLS: &str = "rolls";
const MAY_ROLL: &str = "may roll";

fn with_pool(shoot: &Value, index: usize, merge: Value) -> Value {
    let mut shoot = shoot.clone();
    patch::apply(&mut shoot["spec"]["provider"]["workers"][index], &merge);
    shoot
}

fn kubelet(settings: Value) -> Value {
    json!({"spec": {"kubernetes": {"kubelet": settings}}})
}

fn partial(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": garden::API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn image_versions(versions: Value) -> Value {
    partial("CloudProfile", "sandbox", json!({"machineImages": [{"name": "gardenlinux", "versions": versions}]}))
}

#[tokio::test]
async fn a_hand_written_shoot_and_a_printed_one_give_the_same_plan() {
    let garden = Garden::with(json!({})).await;
    let mut plans = Vec::new();
    for shoot in [garden.shoot.clone(), garden.printed()] {
        garden.plan(&shoot).await.exited(0);
        let edited = with_pool(&shoot, 1, json!({"machine": {"image": {"version": "1877.4.0"}}}));
        plans.push(garden.plan(&edited).await.exited(2).stdout);
    }
    assert_eq!(plans[0], plans[1]);
    assert_contains(&plans[0], "pool cpu does not roll, and keeps its 3 machines");
    assert_contains(
        &plans[0],
        "pool db rolls: 2 machines to replace\n      because of machineImage.version: 1877.3.0 → 1877.4.0",
    );
    assert_contains(&plans[0], "the quota holds this: servers +1");
}

#[tokio::test]
async fn a_surge_that_the_quota_does_not_hold_is_named() {
    let garden = Garden::with(json!({})).await;
    garden.nodes.world.project.set_quota("cores", 3).await;
    let edited = with_pool(&garden.shoot, 1, json!({"volume": {"size": "200Gi"}}));
    assert_contains(garden.plan(&edited).await.exited(2).stdout, "! the quota does not hold");
}

#[tokio::test]
async fn a_shoot_that_is_anothers_or_that_gardener_would_refuse_is_an_error() {
    let garden = Garden::with(json!({})).await;
    for (change, complaint) in [
        (json!({"metadata": {"name": "another"}}), "this is not the Shoot of"),
        (json!({"metadata": {"namespace": "garden-prod"}}), "this is not the Shoot of"),
        (json!({"spec": {"region": "RegionTwo"}}), "spec.region: is RegionOne, and cannot be changed"),
        (json!({"spec": {"kubernetes": {"version": "1.33.0"}}}), "spec.kubernetes.version: cannot be lowered"),
        (json!({"spec": {"provider": {"workers": "cpu"}}}), "spec.provider.workers"),
        (json!({"spec": {"kubernetes": {"verison": "1.35.0"}}}), "verison"),
    ] {
        let Ran { stdout, stderr, .. } = garden.plan(&merged(garden.shoot.clone(), change)).await.exited(1);
        assert_contains(stdout + &stderr, complaint);
    }
    let unknown_type = with_pool(&garden.shoot, 0, json!({"machine": {"type": "huge"}}));
    assert_contains(
        garden.plan(&unknown_type).await.exited(1).stdout,
        "workers[0].machine.type: is not in the CloudProfile",
    );
    let misnamed = partial("CloudProfile", "sandpit", json!({}));
    assert_contains(garden.plan(&misnamed).await.exited(1).stdout, "none of the planned Shoots has this CloudProfile");
}

#[tokio::test]
async fn a_null_an_empty_map_and_a_dropped_field_count_as_they_do_for_kubectl() {
    let mut garden = Garden::with(kubelet(json!({"evictionHard": {"memoryAvailable": "200Mi"}}))).await;
    let with_kubelet = |settings: Value| partial("Shoot", "demo", json!({"kubernetes": {"kubelet": settings}}));
    assert_eq!(garden.verdicts(&with_kubelet(json!({"maxPods": 50}))).await, [STAYS; 2]);
    assert_eq!(garden.verdicts(&with_kubelet(json!({"evictionHard": null}))).await, [ROLLS; 2]);

    let dropped = merged(garden.shoot.clone(), kubelet(Value::Null));
    garden.nodes.shoot(json!({"metadata": {"annotations": {LAST_APPLIED: dropped.to_string()}}}));
    assert_eq!(garden.verdicts(&dropped).await, [STAYS; 2]);
    garden.nodes.shoot(json!({"metadata": {"annotations": {LAST_APPLIED: garden.shoot.to_string()}}}));
    assert_eq!(garden.verdicts(&dropped).await, [ROLLS; 2]);

    let empty = kubelet(json!({"evictionHard": {}}));
    let plain = Garden::with(json!({})).await;
    assert_eq!(plain.verdicts(&merged(plain.shoot.clone(), empty.clone())).await, [ROLLS; 2]);
    let has_it = Garden::with(empty).await;
    assert_eq!(has_it.verdicts(&has_it.shoot).await, [STAYS; 2]);
}

#[tokio::test]
async fn where_the_seed_does_not_show_enough_no_pool_is_said_to_stay() {
    let reserved = Garden::with(kubelet(json!({"kubeReserved": {"cpu": "80m", "memory": "1Gi", "pid": "20k"}}))).await;
    assert_eq!(reserved.verdicts(&merged(reserved.shoot.clone(), kubelet(Value::Null))).await, [STAYS; 2]);
    assert_eq!(reserved.verdicts(&merged(reserved.printed(), kubelet(Value::Null))).await, [MAY_ROLL; 2]);

    let confined = Garden::with(json!({"spec": {"maintenance": {"confineSpecUpdateRollout": true}}})).await;
    assert_eq!(confined.verdicts(&partial("Shoot", "demo", json!({}))).await, [MAY_ROLL; 2]);

    let mut garden = Garden::with(json!({})).await;
    let operation = json!({"metadata": {"annotations": {"gardener.cloud/operation": "rotate-something-new"}}});
    assert_eq!(garden.verdicts(&merged(garden.shoot.clone(), operation)).await, [MAY_ROLL; 2]);
    let moved = merged(garden.shoot.clone(), json!({"spec": {"cloudProfile": {"name": "another"}}}));
    assert_eq!(garden.verdicts(&moved).await, [MAY_ROLL; 2]);

    garden.nodes.pool(json!({"nodeAgentSecretName": "from-another-release"})).reconcile().await;
    assert_eq!(garden.verdicts(&garden.shoot).await, [MAY_ROLL, STAYS]);
    garden.nodes.world.shoot.cluster["spec"]["cloudProfile"]["metadata"] =
        json!({"namespace": "garden-dev", "name": "own"});
    assert_eq!(garden.verdicts(&image_versions(json!([]))).await, [MAY_ROLL; 2]);
}

#[tokio::test]
async fn a_cloud_profile_rolls_pools_through_maintenance() {
    let mut garden = Garden::with(json!({})).await;
    let expiring = |days: i64| {
        let date = Timestamp::now() + SignedDuration::from_hours(24 * days);
        json!([{"version": "1877.3.0", "expirationDate": format!("{date:.0}")}])
    };
    assert_eq!(garden.verdicts(&image_versions(json!([{"version": "1877.5.0"}]))).await, [STAYS; 2]);
    assert_eq!(garden.verdicts(&example("garden/cloudprofile.yaml")[0]).await, [ROLLS; 2]);
    assert_eq!(garden.verdicts(&image_versions(expiring(7))).await, [MAY_ROLL; 2]);

    let live = &mut garden.nodes.world.shoot.cluster["spec"]["cloudProfile"];
    live["spec"]["machineImages"][0]["versions"][0] = expiring(100)[0].take();
    let mut without_it = live.clone();
    without_it["spec"]["machineImages"][0]["versions"] = json!([{"version": "1877.4.0"}]);
    assert_eq!(garden.verdicts(&without_it).await, [ROLLS; 2]);
    assert_eq!(garden.verdicts(&image_versions(expiring(7))).await, [MAY_ROLL; 2]);
    assert_eq!(garden.verdicts(&image_versions(expiring(200))).await, [STAYS; 2]);
}
