//! Trowel reads Azure's replies as tolerantly as Azure's own SDK does.

use serde_json::json;
use trowel_api::Operation::Reconcile;
use trowel_sandbox::Fault;

use super::running;
use crate::support::{azure::id, faults::reply, kubermatic::Site};

#[tokio::test]
async fn every_way_of_saying_unregistered_leads_to_a_registration() {
    let codes = ["MissingRegistrationForResourceProvider", "subscriptionnotregistered", "Subscription Not Registered"];
    for (code, method) in codes.into_iter().flat_map(|code| [(code, "GET"), (code, "PUT")]) {
        let mut site = Site::simulated("azure").await;
        let mut is_registered = false;
        site.simulator().intercept(move |request| {
            is_registered |= request.path.ends_with("/Microsoft.Network/register");
            if !is_registered && request.method == method && request.path.contains("/Microsoft.Network/") {
                return reply(409, &json!({"error": {"code": code, "message": "register first"}}));
            }
            Fault::None
        });
        let planned = site.plan(Reconcile).await.done().cloud_changes();
        assert_eq!(site.reconcile().await.cloud_changes(), planned, "{code} on {method}");
    }
}

#[tokio::test]
async fn an_operation_is_over_however_its_end_is_spelled() {
    for status in ["Completed", "Cancelled", "succeeded", "CANCELED"] {
        let mut site = Site::simulated("azure").await;
        site.simulator().intercept(move |request| {
            if request.path.contains("/operations/") { reply(200, &json!({"status": status})) } else { Fault::None }
        });
        site.reconcile().await;
        site.delete().await;
        assert_eq!(site.census().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_resources_state_is_read_however_it_is_spelled() {
    let mut site = running().await;
    for (state, changes) in [("Completed", 0), ("succeeded", 0), ("Cancelled", 1), ("FAILED", 1)] {
        let mut table = site.azure().get(&site.azure_path("routeTables")).await.unwrap();
        table["properties"]["provisioningState"] = json!(state);
        let mut is_rewritten = false;
        site.simulator().intercept(move |request| {
            is_rewritten |= request.is_write();
            if !is_rewritten && request.path.contains("/routeTables/") { reply(200, &table) } else { Fault::None }
        });
        assert_eq!(site.reconcile().await.cloud_changes().len(), changes, "{state}");
    }
}

#[tokio::test]
async fn a_write_that_is_accepted_with_no_body_is_awaited() {
    let mut site = Site::simulated("azure").await;
    let operation = format!("{}{}?api-version=2021-04-01", site.simulator().azure_url(), id("operationresults/1"));
    let mut unanswered = Some(vec![("location".to_owned(), operation)]);
    site.simulator().intercept(move |request| {
        match unanswered.take_if(|_| request.method == "PUT" && request.path.contains("/routeTables/")) {
            Some(headers) => Fault::Reply { status: 202, headers, body: String::new() },
            None => Fault::None,
        }
    });
    site.reconcile().await;
    assert_eq!(site.lines("routeTables").await.len(), 1);
}

#[tokio::test]
async fn a_token_is_for_azure_itself_even_behind_a_proxy() {
    for (location, host) in [("westeurope", "management.azure.com"), ("chinanorth3", "management.chinacloudapi.cn")] {
        let mut site = Site::simulated("azure").await;
        site.datacenter(json!({"azure": {"location": location}})).call(Reconcile, false, None).await;
        let login = site.simulator().take_requests().remove(0);
        assert_eq!(login.body["scope"], format!("https://{host}/.default"));
    }
}
