//! Logs, metrics and traces, of a service and a shim that both run as processes.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trowel_sandbox::{Fault, Request, Simulator};

use super::{Stage, on_stage};
use crate::support::{
    assert_contains,
    cloud::text,
    collector::Collector,
    faults::reply,
    merged,
    nodes::Nodes,
    process::Daemon,
    seed::{Seed, asking, is_ready},
};

on_stage!(a_trace_runs_from_the_event_to_each_cloud_request, no_credential_shows_anywhere);

/// A service with all its outputs on, and what to start a shim with.
pub struct Observed {
    pub collector: Collector,
    pub service: Daemon,
    pub address: String,
}

impl Observed {
    pub async fn start(more: &[&str]) -> Self {
        let collector = Collector::start();
        let flags = [&Self::flags_for(&collector)[..], more].concat();
        let (service, address) = Daemon::service("127.0.0.1:0", &flags).await;
        Self { collector: collector.clone(), service, address }
    }

    pub fn flags(&self) -> [&str; 4] {
        Self::flags_for(&self.collector)
    }

    fn flags_for(collector: &Collector) -> [&str; 4] {
        ["--log-format=json", "--metrics-listen=127.0.0.1:0", "--otlp-endpoint", &collector.url]
    }

    /// Stops both, and returns their metrics, logs and spans.
    pub async fn end(&mut self, mut shim: Daemon) -> String {
        let mut all = String::new();
        for daemon in [&mut shim, &mut self.service] {
            all += &daemon.probe("/metrics").await;
            daemon.signal("TERM").await;
            assert!(daemon.exit().await.success());
            all += &daemon.log();
        }
        all + &format!("{:?}", self.collector.spans())
    }
}

/// Refuses each request that `is_due` picks in a proxy's words, which quote it whole.
pub fn echo(simulator: &Simulator, is_due: fn(&Request) -> bool) {
    simulator.intercept(move |request| {
        let said = format!("cannot forward {:?} {}", request.headers.values(), request.text);
        let error = json!({"code": "Echo", "type": "Echo", "message": said});
        let body = match request.service {
            trowel_sandbox::Service::Aws => json!(format!("<ErrorResponse><Error><Code>Echo</Code><Message>{}</Message></Error></ErrorResponse>", said.replace('&', "&amp;"))),
            _ => json!({"error": error, "NeutronError": error, "error_description": said, "message": said, "statuscode": 400}),
        };
        if is_due(request) { reply(400, &body) } else { Fault::None }
    });
}

/// The tokens that the cloud has been shown.
pub fn tokens(simulator: &Simulator) -> Vec<String> {
    let headers = simulator.take_requests().into_iter().flat_map(|request| request.headers);
    let secret = headers.filter(|(name, _)| ["x-auth-token", "authorization"].contains(&name.as_str()));
    secret.map(|(_, value)| value.rsplit([' ', '=']).find(|part| !part.is_empty()).unwrap().to_owned()).collect()
}

#[track_caller]
pub fn assert_hidden(secrets: &[String], shown: &str) {
    for secret in secrets {
        for form in
            [secret.clone(), BASE64_STANDARD.encode(secret), format!("{:?}", secret.as_bytes()).replace(['[', ']'], "")]
        {
            assert_eq!(shown.lines().find(|line| line.contains(&form)), None, "{secret}");
        }
    }
}

async fn a_trace_runs_from_the_event_to_each_cloud_request(stage: Stage) {
    let mut observed = Observed::start(&[]).await;
    let shim = stage.seed.shim(&observed.address, &observed.flags()).await;
    stage.world.simulator().take_requests();
    stage.seed.deploy(&stage.shoot).await;
    stage.seed.ready(&stage.shoot).await;
    let log = shim.log() + &observed.service.log();
    let shown = observed.end(shim).await;

    let paths = observed.collector.paths();
    let call = "event > run > InfrastructureActuator/Reconcile > call > ";
    assert_eq!(paths.iter().filter(|it| it.starts_with(call)).count(), stage.world.simulator().take_requests().len());
    for path in
        [format!("{call}Keystone login"), format!("{call}Neutron POST routers"), "event > run > read Secret".into()]
    {
        assert!(paths.contains(&path), "{path} is not in {paths:?}");
    }
    let lines = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let request = lines.iter().find(|line| line["message"] == "cloud request").unwrap();
    assert_eq!(
        [&request["level"], &request["status"], &request["span"]["cluster"]],
        ["DEBUG", "201", &stage.shoot.name]
    );
    for sample in [
        r#"trowel_cloud_requests_total{service="Neutron",operation="POST routers",status="201"} 1"#,
        r#"trowel_cloud_requests_total{service="Neutron",operation="PUT add_router_interface",status="200"} 1"#,
        "trowel_cloud_requests_in_flight 0",
        "trowel_shim_leader 1",
    ] {
        assert_contains(&shown, sample);
    }
}

/// Returns the status that the object had.
async fn failed_with_echo(seed: &Seed, object: &Value) -> String {
    let has_echo = |it: &Value| {
        it["status"]["lastError"].is_object() && it["metadata"]["annotations"]["gardener.cloud/operation"].is_null()
    };
    seed.until(object, "the echo", has_echo).await["status"].to_string()
}

async fn no_credential_shows_anywhere(Stage { seed, world, mut shoot }: Stage) {
    let mut observed = Observed::start(&["--metal-config=examples/settings/metal.yaml"]).await;
    let metal = Nodes::metal().await;
    let shim = seed.shim(&observed.address, &observed.flags()).await;
    let worker = shoot.with_worker();
    let on_metal = &metal.world.shoot;
    let mut shown = String::new();
    let application = world.project.application_credential().await;

    echo(world.simulator(), |_| true);
    echo(metal.world.simulator(), |_| true);
    for shoot in [&shoot, on_metal] {
        seed.deploy(shoot).await;
        shown += &failed_with_echo(&seed, &shoot.infrastructure).await;
    }
    metal.world.simulator().clear_intercept();
    echo(world.simulator(), Request::is_write);
    let login = json!({"applicationCredentialID": application.id, "applicationCredentialSecret": application.secret});
    seed.patch(&shoot.secret, json!({"stringData": login, "data": {"password": null}})).await;
    seed.ask(&shoot, "reconcile").await;
    shown +=
        &seed.until(&shoot, "the echo", |it| it["status"].to_string().contains("cannot create it")).await["status"]
            .to_string();
    assert_contains(&shown, "cannot forward");
    world.simulator().clear_intercept();

    for (shoot, worker) in [(&shoot, &worker), (on_metal, &metal.seed.subject)] {
        seed.ask(shoot, "reconcile").await;
        shown += &seed.ready(shoot).await.to_string();
        seed.create(&merged(worker.clone(), asking("reconcile"))).await;
        shown += &seed.play_until(worker, is_ready).await["status"].to_string();
        shown += &json!(seed.list(&format!("/api/v1/namespaces/{}/events", shoot.name)).await).to_string();
    }
    let hmac = text(&on_metal.secret["stringData"]["metalAPIHMac"]);
    let planted = [world.project.password.clone(), application.secret, hmac, "boot-token".to_owned()];
    let secrets = [planted.to_vec(), tokens(world.simulator()), tokens(metal.world.simulator())].concat();
    assert_hidden(&secrets, &(shown + &observed.end(shim).await));
}
