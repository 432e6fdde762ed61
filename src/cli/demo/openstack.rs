//! The demo on OpenStack.

use anyhow::{Context, ensure};
use console::style;
use reqwest::Method;
use serde_json::{Value, json};
use trowel::registry::Settings;
use trowel_api::{
    Actuator::{Infrastructure, Worker},
    Operation,
    json::text_at,
};
use trowel_sandbox::Simulator;

use super::{Demo, job};
use crate::cli::{job::Job, survey, terminal::say};

const EXAMPLES: [&str; 2] =
    [include_str!("../../../examples/openstack.yaml"), include_str!("../../../examples/openstack-worker.yaml")];

pub async fn run() -> anyhow::Result<()> {
    let mut demo = Demo::start(&EXAMPLES.join("---\n"), Settings::default()).await?;
    let console = Console::log_in(&demo.env.cloud).await?;

    demo.show("1. Ask what a new cluster needs", Infrastructure, Job { dry_run: true, ..job(Operation::Reconcile) })
        .await?;
    demo.show("2. Create it", Infrastructure, job(Operation::Reconcile)).await?;
    demo.show("3. Reconcile again: nothing to do", Infrastructure, job(Operation::Reconcile)).await?;

    let router = text_at(&demo.infrastructure.objects.subject, "/status/providerStatus/networks/router/id");
    let no_gateway = json!({"router": {"external_gateway_info": null}});
    console.call(Method::PUT, &format!("network/v2.0/routers/{router}"), Some(no_gateway)).await?;
    demo.show("4. Somebody clears the router's gateway: repair it", Infrastructure, job(Operation::Reconcile)).await?;

    demo.show("5. The control plane leaves this seed", Infrastructure, job(Operation::Migrate)).await?;
    let status = &mut demo.infrastructure.objects.subject["status"];
    *status = json!({"state": status["state"]});
    demo.show("6. It arrives on another, with only its state", Infrastructure, job(Operation::Restore)).await?;

    demo.worker.learn_from(&demo.infrastructure.objects.subject, true);
    demo.show("7. Give it nodes; machine-controller-manager is simulated too", Worker, job(Operation::Reconcile))
        .await?;
    let pool = &mut demo.worker.objects.subject["spec"]["pools"][1];
    pool["machineImage"]["version"] = json!("1877.4.0");
    pool["nodeAgentSecretName"] = json!("gardener-node-agent-db-2");
    say(style("\n8. Plan a new image for one pool").bold());
    survey::show(&demo.env.service, Operation::Reconcile, [&demo.worker].into_iter()).await;
    demo.env.cloud.take_requests();
    demo.show("9. Roll it", Worker, job(Operation::Reconcile)).await?;
    demo.show("10. Delete the nodes", Worker, job(Operation::Delete)).await?;
    demo.show("11. Delete the infrastructure", Infrastructure, job(Operation::Delete)).await?;

    let left = console.count_named(text_at(&demo.infrastructure.objects.subject, "/metadata/namespace")).await?;
    ensure!(left == 0, "the deletion left {left} resources behind");
    say("\nThe cloud lists nothing of the cluster any more.");
    say("`trowel demo metal` shows the same on metal-stack, and `trowel demo kubermatic` on AWS and Azure.");
    say("Next: `trowel serve --sandbox`, and beside it `trowel reconcile -f examples/openstack.yaml`.");
    Ok(())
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
