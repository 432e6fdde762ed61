//! The command line, with the files in `examples/kubermatic`.

use serde_json::json;

use crate::support::{
    assert_contains,
    kubermatic::{CLOUDS, example},
    merged,
    process::{Ran, Sandbox, run, trowel},
};

async fn with_input(sandbox: &Sandbox, args: &[&str], manifests: &str) -> Ran {
    run(trowel(args).args(["--service", &sandbox.address, "-f", "-"]), manifests).await
}

fn verdicts(output: &str) -> Vec<&str> {
    output.lines().filter_map(|line| line.strip_prefix("Done in ")?.split(": ").nth(1)).collect()
}

#[tokio::test]
async fn the_demo_takes_a_cluster_on_each_cloud_through_its_life() {
    let output = run(&mut trowel(&["demo", "kubermatic"]), "").await.exited(0).stdout;
    let expected = "7 to create; 7 created; 6 created; 7 created; no change in the cloud; 1 updated; 6 deleted; 6 deleted; 5 deleted";
    assert_eq!(verdicts(&output).join("; "), expected);
    for said in ["virtual network kubernetes-demo-azure    created", "resource group kubernetes-demo-azure     deleted"]
    {
        assert_contains(&output, said);
    }
    assert!(!output.contains("sandbox-secret") && !output.contains("demo-password"));
}

#[tokio::test]
async fn the_examples_work_with_no_state_carried_over() {
    // The last deletion finds nothing, and by default would take a minute to make sure.
    let settings = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&settings, "staleReadLimit: 16ms").unwrap();
    let sandbox = Sandbox::start(&["--config", settings.path().to_str().unwrap()]).await;
    let files = ["seed", "rbac"]
        .into_iter()
        .chain(CLOUDS)
        .map(|name| sandbox.example(format!("examples/kubermatic/{name}.yaml")));
    let manifests = Vec::from_iter(files).join("---\n");
    let same = ["no change in the cloud"; 3];
    for (args, expected) in [
        (&["reconcile", "--dry-run"][..], ["7 to create", "6 to create", "7 to create"]),
        (&["reconcile"], ["7 created", "6 created", "7 created"]),
        (&["reconcile"], same),
        (&["delete", "--force"], same),
        (&["delete"], ["6 deleted", "6 deleted", "5 deleted"]),
        (&["delete"], same),
    ] {
        assert_eq!(verdicts(&with_input(&sandbox, args, &manifests).await.exited(0).stdout), expected, "{args:?}");
    }
    assert_contains(
        with_input(&sandbox, &["migrate"], &manifests).await.exited(1).stdout,
        "has only reconcile and delete",
    );
    let no_seed = sandbox.example("examples/kubermatic/aws.yaml");
    assert_contains(with_input(&sandbox, &["reconcile"], &no_seed).await.exited(1).stdout, "seed: is required");
}

#[tokio::test]
async fn json_output_shows_no_inline_secret_and_a_live_cluster_is_not_deleted_under_its_nodes() {
    let sandbox = Sandbox::start(&[]).await;
    let inline =
        json!({"credentialsReference": null, "accessKeyID": "AKIASANDBOX", "secretAccessKey": "sandbox-secret"});
    let live = json!({
        "metadata": {"finalizers": ["kubermatic.k8c.io/delete-nodes"]},
        "spec": {"cloud": {"aws": inline}},
        "status": {"address": {"adminToken": "hunter2"}, "cloudMigrationRevision": 1},
    });
    let manifests = format!("{}\n{}", example("seed")[0], merged(example("aws").remove(0), live));
    let ran = with_input(&sandbox, &["reconcile", "-o", "json"], &manifests).await.exited(0);
    assert!(!ran.stdout.contains("sandbox-secret") && !ran.stdout.contains("hunter2"));
    assert_eq!(ran.json()["results"][0]["object"]["status"]["cloudMigrationRevision"], 2);
    let deletion = with_input(&sandbox, &["delete"], &manifests).await.exited(0).stdout;
    assert_contains(deletion, "with no change in the cloud: waiting for Kubermatic to remove the cluster's nodes");
}
