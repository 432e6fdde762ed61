//! The demo on OpenStack.

use anyhow::{Context, ensure};
use console::style;
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};
use trowel::registry::Settings;
use trowel_api::{
    Actuator::{Infrastructure, Worker},
    Operation,
    json::text_at,
    record::cause,
};
use trowel_gardener::garden::{self, Edit, Remarks, SeedObjects};
use trowel_sandbox::Simulator;

use super::Demo;
use crate::cli::{display::Display, documents, job::Job, survey, terminal::say};

const EXAMPLES: [&str; 2] =
    [include_str!("../../../examples/openstack.yaml"), include_str!("../../../examples/openstack-worker.yaml")];
const SHOOT: &[u8] = include_bytes!("../../../examples/garden/shoot.yaml");
const GONE: &str = "shoot--dev--gone";

pub async fn run() -> anyhow::Result<()> {
    let mut demo = Demo::start(&EXAMPLES.join("---\n"), Settings::default()).await?;
    let console = Console::log_in(&demo.env.cloud).await?;

    demo.show(
        "1. Ask what a new cluster needs",
        Infrastructure,
        Job { dry_run: true, ..Job::new(Operation::Reconcile) },
    )
    .await?;
    demo.show("2. Create it", Infrastructure, Job::new(Operation::Reconcile)).await?;
    demo.show("3. Reconcile again: nothing to do", Infrastructure, Job::new(Operation::Reconcile)).await?;

    let router = text_at(&demo.infrastructure.objects.subject, "/status/providerStatus/networks/router/id");
    let no_gateway = json!({"router": {"external_gateway_info": null}});
    console.call(Method::PUT, &format!("network/v2.0/routers/{router}"), Some(no_gateway)).await?;
    let repair = Job { cause: cause::DRIFT, ..Job::new(Operation::Reconcile) };
    demo.show("4. Somebody clears the router's gateway: repair it", Infrastructure, repair).await?;

    demo.show("5. The control plane leaves this seed", Infrastructure, Job::new(Operation::Migrate)).await?;
    let status = &mut demo.infrastructure.objects.subject["status"];
    *status = json!({"state": status["state"]});
    demo.show("6. It arrives on another, with only its state", Infrastructure, Job::new(Operation::Restore)).await?;

    demo.worker.learn_from(&demo.infrastructure.objects.subject, true);
    let mut shoot = documents::parse("examples", SHOOT)?.pop().context("the examples have changed")?.value;
    apply_as_gardenlet(&mut demo, &shoot)?;
    demo.show("7. Give it nodes; machine-controller-manager is simulated too", Worker, Job::new(Operation::Reconcile))
        .await?;
    shoot["spec"]["provider"]["workers"][1]["machine"]["image"]["version"] = json!("1877.4.0");
    let remarks = apply_as_gardenlet(&mut demo, &shoot)?;
    say(style("\n8. Plan an edit of the Shoot: a new image for one pool").bold());
    survey::show_edit(&demo.env.service, &demo.worker, remarks).await;
    demo.env.cloud.take_requests();
    demo.show("9. Roll it", Worker, Job::new(Operation::Reconcile)).await?;

    let [mut forgotten] = demo.env.read(&EXAMPLES[0].replace("shoot--dev--demo", GONE))?;
    let its_cluster = forgotten.context.as_mut().context("the examples have changed")?;
    its_cluster["spec"]["shoot"]["metadata"]["uid"] = json!("0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d");
    Job::new(Operation::Reconcile).perform(&demo.env.service, &mut forgotten, Display::silent(), None).await;
    ensure!(console.count_named(GONE).await? > 0, "the demo cannot go on");
    demo.env.cloud.take_requests();
    let prune = Job { pruned: Some(GONE), ..Job::new(Operation::Delete) };
    demo.show("10. Another Shoot was deleted by force: prune what it has left", Infrastructure, prune).await?;
    demo.show("11. Delete the nodes", Worker, Job::new(Operation::Delete)).await?;
    demo.show("12. Delete the infrastructure", Infrastructure, Job::new(Operation::Delete)).await?;

    let left = console.count_named("shoot--dev--demo").await? + console.count_named(GONE).await?;
    ensure!(left == 0, "the deletion left {left} resources behind");
    say("\nThe cloud lists nothing of either cluster any more.");
    say("On a seed, `trowel status` shows how all clusters are doing, and `trowel pause` keeps Trowel off them.");
    say("There are also `trowel demo aws`, `trowel demo metal` and `trowel demo kubermatic`.");
    say("Next: `trowel serve --sandbox`, and beside it `trowel reconcile -f examples/openstack.yaml`.");
    Ok(())
}

/// Writes the Cluster and the Worker that follow from the Shoot.
fn apply_as_gardenlet(demo: &mut Demo, shoot: &Value) -> anyhow::Result<Remarks> {
    let cluster = demo.worker.context.take().context("the examples have changed")?;
    let mut shoot = shoot.clone();
    shoot["metadata"] = cluster["spec"]["shoot"]["metadata"].clone();
    let live = SeedObjects { cluster, infrastructure: Value::Null, worker: demo.worker.objects.subject.take() };
    let (derived, remarks) =
        garden::derive(&live, Edit { shoot: Some(&shoot), cloud_profile: None, now: Timestamp::now() })?;
    demo.worker.context = Some(derived.cluster);
    demo.worker.objects.subject = derived.worker;
    Ok(remarks)
}

/// Somebody else with access to the project, who goes to the cloud directly.
struct Console {
    http: reqwest::Client,
    origin: String,
    token: String,
}

impl Console {
    async fn log_in(cloud: &Simulator) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder().no_proxy().build()?;
        let origin = cloud.open_back_door().await?;
        let named = json!({"name": "demo", "domain": {"name": "Default"}});
        let user = json!({"name": "demo", "domain": named["domain"], "password": "demo-password"});
        let login = json!({"auth": {"identity": {"methods": ["password"], "password": {"user": user}}, "scope": {"project": named}}});
        let reply = http.post(format!("{origin}/identity/v3/auth/tokens")).json(&login).send().await?;
        let token = reply.headers().get("x-subject-token").context("the sandbox gave no token")?.to_str()?.to_owned();
        Ok(Self { http, origin, token })
    }

    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> anyhow::Result<Value> {
        let mut request =
            self.http.request(method, format!("{}/{path}", self.origin)).header("x-auth-token", &self.token);
        if let Some(body) = &body {
            request = request.json(body);
        }
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    async fn count_named(&self, name: &str) -> anyhow::Result<usize> {
        let neutron = ["networks", "subnets", "routers", "security-groups"].map(|kind| format!("network/v2.0/{kind}"));
        let mut count = 0;
        for path in neutron.iter().map(String::as_str).chain(["compute/v2.1/os-keypairs"]) {
            count +=
                self.call(Method::GET, path, None).await?.to_string().matches(&format!(r#""name":"{name}""#)).count();
        }
        let groups = self.call(Method::GET, "compute/v2.1/os-server-groups", None).await?;
        Ok(count + groups["server_groups"].as_array().map_or(0, Vec::len))
    }
}
