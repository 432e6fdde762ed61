//! The command line, with the files in `examples/`.

mod delete;
mod examples;
mod flags;
mod guides;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
};

use crate::support::{
    assert_contains,
    process::{Ran, Sandbox, run, trowel},
    world::World,
};

const EXAMPLE: &str = "examples/openstack.yaml";

async fn with_input(args: &[&str], manifests: &str) -> Ran {
    run(trowel(args).args(["-f", "-"]), manifests).await
}

fn documents(objects: &[&Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

#[tokio::test]
async fn the_demo_takes_a_cluster_through_its_life_in_plain_lines() {
    let output = run(&mut trowel(&["demo"]), "").await.exited(0).stdout;
    let verdicts: Vec<_> =
        output.lines().filter_map(|line| line.strip_prefix("Done in ")?.split([':', ';']).nth(1)).collect();
    let unchanged = " no change in the cloud";
    assert_eq!(
        verdicts,
        [
            " 6 to create",
            " 6 created",
            unchanged,
            " 1 updated",
            unchanged,
            unchanged,
            " 1 created",
            unchanged,
            " 5 deleted",
            " 1 deleted",
            " 5 deleted"
        ]
    );
    assert_contains(&output, "pool cpu does not roll");
    assert_contains(&output, "rolled pool db, with 2 machine(s)");
    assert_contains(&output, "]: machineImage.version: 1877.3.0 → 1877.4.0\n");
    assert!(!output.contains("about to be created"), "{output}");
    assert_contains(&output, "Cloud requests: 6, of which writes: 0");
    assert!(!output.contains(['\u{1b}', '\r']) && !output.contains("demo-password"));
}

#[tokio::test]
async fn the_examples_work_in_process_and_through_a_service() {
    let sandbox =
        Sandbox::start(&["--config", "examples/settings/service.yaml", "--metrics-listen", "127.0.0.1:0"]).await;
    for (example, created) in [(EXAMPLE, "6 created"), ("examples/openstack-dual-stack.yaml", "11 created")] {
        let manifests = sandbox.example(example);
        let says = async |args: &[&str], verdict| {
            assert_contains(with_input(args, &manifests).await.exited(0).stdout, verdict)
        };
        says(&["reconcile", "--dry-run"], "would create").await;
        says(&["reconcile"], created).await;
        for operation in ["reconcile", "migrate", "restore"] {
            says(&[operation, "--service", &sandbox.address], "no change in the cloud").await;
        }
        says(&["delete", "--force"], "no change in the cloud").await;
        says(&["delete"], " deleted").await;
        says(&["reconcile", "--dry-run"], &created.replace("created", "to create")).await;
    }
    assert_contains(
        sandbox.daemon.probe("/metrics").await,
        r#"trowel_calls_total{kind="Infrastructure",operation="restore",result="done"} 2"#,
    );
    sandbox.daemon.probe("/readyz").await;
}

#[tokio::test]
async fn json_output_carries_the_status_on_to_the_next_operation() {
    let sandbox = Sandbox::start(&[]).await;
    let manifests = sandbox.example(EXAMPLE);
    let output = with_input(&["reconcile", "-o", "json"], &manifests).await.exited(0).json();
    let result = &output["results"][0];
    assert_eq!(
        [&output["operation"], &output["dryRun"], &result["succeeded"]],
        [&json!("reconcile"), &json!(false), &json!(true)]
    );
    assert!(!output.to_string().contains("demo-password"));

    let again = format!("{manifests}---\n{}", result["object"]);
    let again = with_input(&["reconcile", "-o", "json"], &again).await.exited(0).json()["results"][0].take();
    assert_eq!((&again["changes"], &again["object"]), (&json!([]), &result["object"]));
}

#[tokio::test]
async fn one_failing_cluster_stops_no_other_and_sets_the_exit_code() {
    let good = World::simulated().await;
    let mut bad = good.neighbour().shoot;
    bad.config(json!({"floatingPoolName": "no\u{1b}[2Jpool"}));
    let shoot = &good.shoot;
    let manifests = documents(&[
        &bad.infrastructure,
        &bad.cluster,
        &bad.secret,
        &shoot.infrastructure,
        &shoot.cluster,
        &shoot.secret,
    ]);
    let output = with_input(&["reconcile"], &manifests).await.exited(1).stdout;
    for part in ["check spec.providerConfig.floatingPoolName", "codes: ERR_CONFIGURATION_PROBLEM", "6 created"] {
        assert_contains(&output, part);
    }
    assert!(!output.contains('\u{1b}'));
}

#[tokio::test]
async fn a_mistake_is_one_line_that_names_it() {
    let mistakes = [
        ("reconcile -f missing.yaml", "", "missing.yaml: No such file"),
        ("reconcile -f -", "", "hold no Infrastructure"),
        ("reconcile -f -", "just words", "standard input:1: expected a Kubernetes object"),
        ("reconcile -f -", "\napiVersion: v1\nkind: Secret", "standard input:2: metadata.name is required"),
        (
            "reconcile -f -",
            "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {password: hunter2!}}",
            "data.password",
        ),
        ("reconcile -f -", "apiVersion:\u{a0}v1\nkind: Secret", "input:1: this line has a no-break space"),
        ("reconcile -f -", "```yaml\nkind: Secret\n```", "input:1: this line is Markdown's"),
        (
            "plan -f -",
            "{apiVersion: v1, kind: Worker, metadata: {name: My Nodes}}",
            "metadata.name: expected a Kubernetes name",
        ),
        ("reconcile -f examples --service http://trowel.invalid", "", "--allow-plaintext"),
        ("serve --listen 192.0.2.1:50051", "", "--allow-plaintext"),
        ("serve --config -", "maxCals: 1", "unknown field `maxCals`"),
        ("serve --config -", "waitLimit: 5", "waitLimit: must be a duration such as 30s"),
        (
            "shim gardener --service 127.0.0.1:1 --kubeconfig /dev/stdin",
            "users: [token: \"hunter2",
            "no usable Kubernetes configuration",
        ),
    ];
    for (command, input, cause) in mistakes {
        let ran = run(&mut trowel(&Vec::from_iter(command.split(' '))), input).await.exited(1);
        assert_contains(&ran.stderr, cause);
        let said = ran.stderr.lines().filter(|line| !line.contains(" is starting"));
        assert!(said.count() == 1 && !ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
    run(&mut trowel(&["reconcile", "--no-such-flag"]), "").await.exited(1);
}

/// The cloud can be reached only through the proxy that the environment names.
#[tokio::test]
async fn proxy_variables_apply_to_a_cloud_that_is_not_on_loopback() {
    let mut world = World::simulated().await;
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let reconcile = async |world: &World| {
        let mut command = trowel(&["reconcile", "-f", "-"]);
        let url = format!("http://{}", proxy.local_addr().unwrap());
        let manifests = documents(&[&world.shoot.infrastructure, &world.shoot.cluster, &world.shoot.secret]);
        run(command.env("HTTPS_PROXY", &url).env("HTTP_PROXY", &url), &manifests).await
    };
    reconcile(&world).await.exited(0);

    world.shoot.profile(json!({"keystoneURL": "https://keystone.invalid/v3"}));
    let first_line =
        async { BufReader::new(proxy.accept().await.unwrap().0).lines().next_line().await.unwrap().unwrap() };
    tokio::select! {
        line = first_line => assert_eq!(line, "CONNECT keystone.invalid:443 HTTP/1.1"),
        ran = reconcile(&world) => panic!("the proxy was passed over: {}", ran.stdout),
    }
}

#[tokio::test]
async fn a_worker_runs_after_its_infrastructure_up_to_the_wait_for_machines_and_shows_no_user_data() {
    let sandbox = Sandbox::start(&[]).await;
    let manifests = format!("{}---\n{}", sandbox.example("examples/openstack-worker.yaml"), sandbox.example(EXAMPLE));
    let results = async |operation, more: &str| {
        with_input(&[operation, "-o", "json"], &format!("{manifests}{more}")).await.exited(0).json()["results"].take()
    };
    assert_contains(
        with_input(&["reconcile", "--dry-run"], &manifests).await.exited(0).stdout,
        "create MachineDeployment shoot--dev--demo-db-z1",
    );

    let worker = results("reconcile", "").await[1].take();
    assert_contains(worker["awaited"].as_str().unwrap(), "pool cpu has 0 updated");
    let created = |kind: &str| {
        &worker["changes"].as_array().unwrap().iter().find(|change| change["target"]["kind"] == kind).unwrap()["create"]
    };
    assert_eq!(created("Secret")["secret"]["data"], json!({"userData": ""}));

    assert_eq!(created("MachineDeployment")["object"]["spec"]["minReadySeconds"].to_string(), "500");
    let inline = manifests.replace("userDataSecretRef: {name: user-data, key: cloud_config}", "userData: dG9rZW4=");
    assert!(!with_input(&["reconcile", "-o", "json"], &inline).await.exited(0).stdout.contains("dG9rZW4="));

    // A status from an earlier life gives way to that of the network that has just been made.
    let earlier = results("delete", "").await;
    assert_eq!(earlier[1]["succeeded"], true);
    let stale = format!(
        "  infrastructureProviderStatus: {}\n  pools:",
        worker["object"]["spec"]["infrastructureProviderStatus"]
    );
    let again = with_input(&["reconcile", "-o", "json"], &manifests.replace("  pools:", &stale)).await.exited(0).json();
    let [made, given] = [(0, "/status/providerStatus"), (1, "/spec/infrastructureProviderStatus")]
        .map(|(index, field)| again["results"][index]["object"].pointer(field).unwrap());
    assert!(made == given && *given != worker["object"]["spec"]["infrastructureProviderStatus"]);

    // While a machine is left, the network stays.
    let machine = "---\n{apiVersion: machine.sapcloud.io/v1alpha1, kind: Machine, metadata: {name: m}}";
    let waiting = results("delete", machine).await;
    assert_eq!(
        (&waiting[1]["awaited"], &waiting[1]["cloudChanges"]),
        (&json!("the Worker demo must be gone first"), &json!([]))
    );
    let deleted = results("delete", "").await;
    assert_eq!([0, 1].map(|at| deleted[at]["cloudChanges"].as_array().unwrap().len()), [1, 5]);
}

#[tokio::test]
async fn the_aws_demo_and_example_work() {
    let output = run(&mut trowel(&["demo", "aws"]), "").await.exited(0).stdout;
    assert_contains(&output, "A second search finds nothing");

    let sandbox = Sandbox::start(&[]).await;
    let manifests = sandbox.example("examples/aws.yaml");
    for (operation, verdict) in [("reconcile", "created"), ("delete", "deleted")] {
        assert_contains(
            with_input(&[operation, "--service", &sandbox.address], &manifests).await.exited(0).stdout,
            verdict,
        );
    }
}

#[tokio::test]
async fn the_metal_demo_and_example_work() {
    let output = run(&mut trowel(&["demo", "metal"]), "").await.exited(0).stdout;
    assert_contains(&output, "The firewall is still the machine");

    let sandbox = Sandbox::start(&["--metal-config", "examples/settings/metal.yaml"]).await;
    let manifests = sandbox.example("examples/metal.yaml");
    let says = async |args: &[&str], code, verdict| {
        assert_contains(with_input(args, &manifests).await.exited(code).stdout, verdict)
    };
    says(&["reconcile", "--dry-run"], 1, "is not among the machineImages of --metal-config").await;
    says(&["reconcile", "--dry-run", "--metal-config", "examples/settings/metal.yaml"], 0, "create FirewallDeployment")
        .await;
    says(&["reconcile", "--service", &sandbox.address], 0, "create FirewallDeployment").await;
    says(&["delete"], 0, "1 updated, 1 deleted").await;

    let firewall = "metadata: {name: f}\nspec: {userdata: firewall-token}";
    let stored = format!("kind: Infrastructure\nstatus: {}\n", json!({"state": {"firewalls": [firewall]}}));
    let with_state = manifests.replace("kind: Infrastructure\n", &stored);
    for flags in [&["-o", "json"][..], &["--print-request"]] {
        let output = with_input(&[&["migrate"], flags].concat(), &with_state).await.exited(0).stdout;
        assert!(output.contains("firewalls") && !output.contains("firewall-token"));
    }
}

#[tokio::test]
async fn a_wrong_metal_config_is_refused_by_file_and_field() {
    let cases = [
        (
            "{kind: ControllerConfiguration, firewallInternalPrefix: [10.0.0.0/8]}",
            "firewallInternalPrefix: is not a known field",
        ),
        ("kind: ConfigMap", "kind: must be ControllerConfiguration"),
        ("kind: ControllerConfiguration\nmachineImages: [{name: a}]", "machineImages[0].image: is required"),
        ("kind: ControllerConfiguration\nfirewallInternalPrefixes: [a]", "firewallInternalPrefixes[0]: is not a CIDR"),
    ];
    for (file, saying) in cases {
        let ran = run(&mut trowel(&["serve", "--listen", "127.0.0.1:0", "--metal-config", "-"]), file).await;
        assert_contains(ran.exited(1).stderr, format!("standard input:1: {saying}"));
    }
}
