//! `trowel demo`: the example cluster's whole life, over gRPC, on the simulated OpenStack.

use std::time::Duration;

use anyhow::{Context, ensure};
use console::style;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use trowel_api::{
    Actuator::{self, Infrastructure, Worker},
    Operation,
    client::Client,
    json::text_at,
};
use trowel_sandbox::{Options, Simulator, mcm};
use trowel_service::{Service, Settings};

use super::{
    display::{Display, say},
    documents,
    manifests::{Manifests, Namespace},
    operate::Job,
    serve::SANDBOX_ADDRESS,
};

const EXAMPLE: &str = include_str!("../../examples/openstack.yaml");
const WORKER_EXAMPLE: &str = include_str!("../../examples/openstack-worker.yaml");
/// Enough to see which steps run side by side.
const LATENCY: Duration = Duration::from_millis(100);

struct Demo {
    cloud: Simulator,
    service: Client,
    infrastructure: Namespace,
    worker: Namespace,
}

pub async fn run() -> anyhow::Result<()> {
    let mut demo = Demo::start().await?;
    let console = Console::log_in(&demo.cloud).await?;
    let job = |operation| Job { operation, dry_run: false, force: false };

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

    demo.worker.learn_from(&demo.infrastructure.objects.subject);
    demo.show("7. Give it nodes; machine-controller-manager is simulated too", Worker, job(Operation::Reconcile))
        .await?;
    let pool = &mut demo.worker.objects.subject["spec"]["pools"][0];
    pool["machineImage"]["version"] = json!("1877.4.0");
    pool["nodeAgentSecretName"] = json!("gardener-node-agent-cpu-2");
    demo.show("8. A new image rolls that one pool", Worker, job(Operation::Reconcile)).await?;
    demo.show("9. Delete the nodes", Worker, job(Operation::Delete)).await?;
    demo.show("10. Delete the infrastructure", Infrastructure, job(Operation::Delete)).await?;

    let left = console.count_named(text_at(&demo.infrastructure.objects.subject, "/metadata/namespace")).await?;
    ensure!(left == 0, "the deletion left {left} resources behind");
    say("\nThe cloud lists nothing of the cluster any more.");
    say("Next: `trowel serve --sandbox`, and beside it `trowel reconcile -f examples/openstack.yaml`.");
    Ok(())
}

impl Demo {
    /// On ports of its own, so that it runs beside `serve --sandbox`.
    async fn start() -> anyhow::Result<Self> {
        let cloud = Simulator::start(Options { record: true, latency: LATENCY, ..Options::default() }).await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let service = Service::new(Settings::default(), &mut Default::default());
        tokio::spawn(service.serve(listener, CancellationToken::new()));
        say(format_args!(
            "The service is on {address}. OpenStack is simulated, and takes {LATENCY:?} for each request."
        ));

        let example = EXAMPLE.replace(&format!("http://{SANDBOX_ADDRESS}/identity/v3"), &cloud.auth_url());
        let manifests =
            Manifests::new(documents::parse("examples", format!("{example}---\n{WORKER_EXAMPLE}").as_bytes())?)?;
        let [(_, infrastructure), (_, worker)] =
            manifests.namespaces()?.try_into().ok().context("the examples have changed")?;
        Ok(Self { cloud, service: Client::new(&address.to_string(), false)?, infrastructure, worker })
    }

    async fn show(&mut self, title: &str, kind: Actuator, job: Job) -> anyhow::Result<()> {
        let display = Display::new();
        say("");
        display.heading(title);
        let namespace = if kind == Worker { &mut self.worker } else { &mut self.infrastructure };
        let summary = job.perform(&self.service, namespace, display, Some(mcm::play)).await;
        ensure!(summary.succeeded, "the demo cannot go on");
        let requests = self.cloud.take_requests();
        let writes = requests.iter().filter(|request| request.is_write()).count();
        say(style(format_args!("Cloud requests: {}, of which writes: {writes}", requests.len())).dim());
        Ok(())
    }
}

/// Somebody else with access to the project, who goes to the cloud directly.
struct Console {
    http: reqwest::Client,
    origin: String,
    token: String,
}

impl Console {
    async fn log_in(cloud: &Simulator) -> anyhow::Result<Self> {
        let (http, origin) = (reqwest::Client::builder().no_proxy().build()?, cloud.open_back_door().await?);
        let named = json!({"name": "demo", "domain": {"name": "Default"}});
        let user = json!({"name": "demo", "domain": named["domain"], "password": "demo-password"});
        let login = json!({"auth": {"identity": {"methods": ["password"], "password": {"user": user}}, "scope": {"project": named}}});
        let reply = http.post(format!("{origin}/identity/v3/auth/tokens")).json(&login).send().await?;
        let token = reply.headers().get("x-subject-token").context("the sandbox gave no token")?.to_str()?.to_owned();
        Ok(Self { http, origin, token })
    }

    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> anyhow::Result<Value> {
        let request = self.http.request(method, format!("{}/{path}", self.origin)).header("x-auth-token", &self.token);
        let request = body.iter().fold(request, |request, body| request.json(body));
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
