//! Credentials, by reference and inline, stay out of everything that the shim and the service say.

use serde_json::{Value, json};

use super::{NO_LEASE, Stage, condition, simulated};
use crate::{
    shim::telemetry::{Observed, assert_hidden, echo, tokens},
    support::cloud::text,
};

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn no_credential_shows_anywhere() {
    for (key, field) in [("aws", "secretAccessKey"), ("azure", "clientSecret"), ("openstack", "password")] {
        let mut site = simulated(key).await;
        let stage = Stage::set(&site).await;
        let copy = site.clone();
        let secret = text(&site.secret["stringData"][field]);
        let simulator = copy.simulator();
        let settings = tempfile::NamedTempFile::new().unwrap();
        let aws = simulator.aws_url();
        let azure = simulator.azure_url();
        let endpoints =
            json!({"aws": {"ec2": aws, "iam": aws, "sts": aws}, "azure": {"resourceManager": azure, "login": azure}});
        std::fs::write(&settings, endpoints.to_string()).unwrap();
        let mut observed = Observed::start(&["--config", settings.path().to_str().unwrap()]).await;
        let shim = stage.shim(&observed.address, &[&observed.flags()[..], &[NO_LEASE]].concat()).await;
        let message = |cluster: &Value| condition(cluster)["message"].to_string();

        echo(simulator, |_| true);
        stage.deploy(&site).await;
        let has_failed = |it: &Value| condition(it)["reason"] == "ReconcilingError";
        let mut shown = message(&stage.api.until(&site, "a refusal", has_failed).await);
        echo(simulator, trowel_sandbox::Request::is_write);
        stage.api.patch(&site.cluster, json!({"spec": {"cloud": {key: {field: secret}}}})).await;
        shown += &message(&stage.says(&site, "cannot create it").await);
        simulator.clear_intercept();
        stage.ready(&mut site).await;

        shown += &stage.events(&site, "ReconcilingError").await.join("\n");
        shown += &format!("{}{}", site.cluster["status"], site.cluster["metadata"]["annotations"]);
        assert_hidden(&[vec![secret], tokens(simulator)].concat(), &(shown + &observed.end(shim).await));
    }
}
