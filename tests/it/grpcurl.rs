//! The README's commands and the example requests, with the real grpcurl.

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{
    assert_contains, merged,
    process::{Ran, Sandbox, run, trowel},
    repository,
};

async fn grpcurl(sandbox: &Sandbox, call: &str, request: &str) -> Ran {
    let method = format!("trowel.v1.InfrastructureActuator/{call}");
    run(Command::new("grpcurl").args(["-plaintext", "-d", "@", &sandbox.address, &method]), request).await
}

/// The last message, which must say `done`.
fn done(ran: Ran) -> Value {
    let stdout = ran.exited(0).stdout;
    let outcome =
        serde_json::Deserializer::from_str(&stdout).into_iter::<Value>().last().unwrap().unwrap()["outcome"].take();
    assert_eq!(outcome["done"], json!({}), "{outcome}");
    outcome
}

fn actions(outcome: &Value) -> Vec<&str> {
    outcome["cloudChanges"].as_array().into_iter().flatten().map(|change| change["action"].as_str().unwrap()).collect()
}

#[tokio::test]
#[ignore = "needs grpcurl: run scripts/test"]
async fn the_readmes_command_builds_the_cluster() {
    const REQUEST: &str = "examples/grpcurl/infrastructure.json";
    let sandbox = Sandbox::start(&[]).await;
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(folder.path().join(REQUEST).parent().unwrap()).unwrap();
    std::fs::write(folder.path().join(REQUEST), sandbox.example(REQUEST)).unwrap();

    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap().replace("\\\n", "");
    let line =
        readme.lines().find(|line| line.starts_with("grpcurl ")).unwrap().replace("127.0.0.1:50051", &sandbox.address);
    let outcome = done(run(Command::new("sh").args(["-c", &line]).current_dir(&folder), "").await);
    assert_eq!(actions(&outcome), ["ACTION_CREATE"; 6]);
    let status = &outcome["changes"][0]["patch"]["merge"]["status"];
    assert_eq!(status["providerStatus"]["networks"]["name"], "shoot--dev--demo");
}

#[tokio::test]
#[ignore = "needs grpcurl: run scripts/test"]
async fn the_example_requests_serve_every_call() {
    let sandbox = Sandbox::start(&[]).await;
    let calls = [
        ("Reconcile", "dry-run", &["ACTION_CREATE"; 6][..]),
        ("Reconcile", "infrastructure", &["ACTION_CREATE"; 6]),
        ("Migrate", "infrastructure", &[]),
        ("Restore", "infrastructure", &[]),
        ("Delete", "force-delete", &[]),
        ("Delete", "dry-run", &["ACTION_DELETE"; 5]),
        ("Delete", "infrastructure", &["ACTION_DELETE"; 5]),
        ("Delete", "infrastructure", &[]),
    ];
    for (call, file, expected) in calls {
        let request = sandbox.example(format!("examples/grpcurl/{file}.json"));
        assert_eq!(actions(&done(grpcurl(&sandbox, call, &request).await)), expected, "{call} {file}");
    }
}

#[tokio::test]
#[ignore = "needs grpcurl: run scripts/test"]
async fn a_kubermatic_cluster_is_built_and_removed_by_one_call_each() {
    let sandbox = Sandbox::start(&[]).await;
    let files = ["examples/kubermatic/seed.yaml", "examples/kubermatic/azure.yaml"];
    let request = run(trowel(&["reconcile", "--print-request", "-f"]).args(files), "").await.exited(0).stdout;
    for (call, action) in [("Reconcile", "ACTION_CREATE"), ("Delete", "ACTION_DELETE")] {
        let method = format!("trowel.v1.ClusterActuator/{call}");
        let ran =
            run(Command::new("grpcurl").args(["-plaintext", "-d", "@", &sandbox.address, &method]), &request).await;
        assert_eq!(actions(&done(ran)), [action; 6]);
    }
}

#[tokio::test]
#[ignore = "needs grpcurl: run scripts/test"]
async fn a_printed_request_is_one_that_grpcurl_can_send() {
    let sandbox = Sandbox::start(&[]).await;
    let manifests = sandbox.example("examples/openstack-dual-stack.yaml");
    let request = run(&mut trowel(&["reconcile", "-f", "-", "--print-request"]), &manifests).await.exited(0).stdout;
    assert_contains(done(grpcurl(&sandbox, "Reconcile", &request).await).to_string(), "nodes-ipv6");
}

#[tokio::test]
#[ignore = "needs grpcurl: run scripts/test"]
async fn reflection_explains_the_api_and_its_errors() {
    let sandbox = Sandbox::start(&[]).await;
    let ask = async |args: &[&str]| {
        run(Command::new("grpcurl").args(["-plaintext", &sandbox.address]).args(args), "").await.exited(0).stdout
    };
    let services = ask(&["list"]).await;
    for service in ["trowel.v1.InfrastructureActuator", "trowel.v1.Providers", "grpc.reflection.v1.ServerReflection"] {
        assert_contains(&services, service);
    }
    assert_contains(ask(&["grpc.health.v1.Health/Check"]).await, "SERVING");
    assert_contains(
        ask(&["describe", "trowel.v1.InfrastructureRequest"]).await,
        "Delete only: leaves the cloud as it is",
    );

    let refusal = grpcurl(&sandbox, "Reconcile", "{}").await.stderr;
    assert_contains(&refusal, "InvalidArgument");
    assert_contains(&refusal, r#""field": "infrastructure""#);
}

#[tokio::test]
#[ignore = "needs grpcurl: run scripts/test"]
async fn the_example_worker_and_a_printed_one_list_their_machine_objects() {
    let sandbox = Sandbox::start(&[]).await;
    let example = sandbox.example("examples/grpcurl/worker.json");
    let request: Value = serde_json::from_str(&example).unwrap();
    let [cluster, secret] = [("Cluster", &request["cluster"]), ("Secret", &request["observed"]["secrets"][0])]
        .map(|(kind, object)| merged(object.clone(), json!({"apiVersion": "v1", "kind": kind})));
    let manifests = format!("{}\n{cluster}\n{secret}", request["worker"]);
    let printed =
        run(&mut trowel(&["reconcile", "--dry-run", "--print-request", "-f", "-"]), &manifests).await.exited(0).stdout;
    for request in [example, printed] {
        let arguments = ["-plaintext", "-d", "@", &sandbox.address, "trowel.v1.WorkerActuator/Reconcile"];
        let outcome = done(run(Command::new("grpcurl").args(arguments), &request).await);
        let kinds = Value::from_iter(
            outcome["changes"].as_array().unwrap().iter().map(|change| change["target"]["kind"].clone()),
        );
        assert_eq!(kinds, json!(["Worker", "Secret", "MachineClass", "MachineDeployment", "Worker"]));
    }
}
