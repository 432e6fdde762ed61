//! Roles and instance profiles that the user names, and that clusters share.

use futures::future::join_all;
use serde_json::json;
use trowel_api::Operation::{self, Delete, Reconcile};
use trowel_sandbox::Fault;

use super::rights::with_kubermatics_rights;
use crate::{
    infrastructure::DEPENDENCIES,
    support::{
        assert_contains,
        aws::{Aws, allowing, on_both_aws},
        cloud::text,
        faults::Gate,
        kubermatic::Site,
    },
};

const COMMON: &str = "kubernetes-control-plane";
const ROLE: &str = "shared";

on_both_aws!(what_is_named_and_missing_is_made_and_goes_with_the_cluster);

/// The name of each policy on a role, with the cluster that it is for.
pub async fn policies_on(site: &Site, role: &str) -> Vec<(String, String)> {
    let inventory = site.inventory().await;
    let role = inventory["roles"].as_array().unwrap().iter().find(|it| it["RoleName"] == role).unwrap();
    let cluster_in = |document: String| {
        let document = document.replace("%2F", "/");
        let rest = document.split_once("kubernetes.io/cluster/").map_or("", |(_, rest)| rest);
        rest.split('%').next().unwrap().to_owned()
    };
    role["policies"].as_object().unwrap().iter().map(|(name, it)| (name.clone(), cluster_in(text(it)))).collect()
}

/// Each has a replica of its own.
async fn on_one_role(count: usize, may_read_policies: bool) -> Vec<Site> {
    let aws = Aws::simulated().await;
    let mut sites = Vec::new();
    for _ in 0..count {
        let aws = aws.clone();
        sites.push(if may_read_policies { Site::on_aws(aws).await } else { with_kubermatics_rights(aws).await });
    }
    let role = sites[0].aws_role(ROLE).await;
    for site in &mut sites {
        site.set(json!({"roleARN": role}));
    }
    sites
}

/// Each of these clusters has a policy, no other has, and Kubermatic could delete any of them.
async fn assert_policies_are_of(sites: &[Site]) {
    let policies = policies_on(&sites[0], ROLE).await;
    assert!(policies.iter().any(|(name, _)| name == COMMON), "{policies:?}");
    let mut served = Vec::from_iter(policies.iter().map(|(_, cluster)| cluster.clone()));
    served.sort();
    served.dedup();
    let mut expected = Vec::from_iter(sites.iter().map(Site::name));
    expected.sort();
    assert_eq!(served, expected, "{policies:?}");
}

#[tokio::test]
async fn a_deletion_that_is_retried_takes_no_policy_of_the_cluster_that_stays() {
    for leaving in [0, 1] {
        let mut sites = on_one_role(2, false).await;
        for site in &mut sites {
            site.run_once(Reconcile).await.done();
        }
        let mut site = sites.remove(leaving);
        let mut refusals = 0..2;
        site.simulator().intercept(move |request| {
            if request.action() == "DeleteSecurityGroup" && refusals.next().is_some() {
                return Fault::Reply { status: 500, headers: Vec::new(), body: String::new() };
            }
            Fault::None
        });
        for _ in 0..2 {
            assert!(site.run_once(Delete).await.failure.is_some());
        }
        site.delete().await;
        assert_policies_are_of(&sites).await;
    }
}

async fn what_is_named_and_missing_is_made_and_goes_with_the_cluster(aws: Aws) {
    let site = Site::on_aws(aws).await;
    let empty = site.census().await;
    let start = format!("arn:aws:iam::{}:role", site.aws().account);
    let with_path = format!("{start}/team/a/named");
    for (named, arn) in [("named", format!("{start}/named")), (&*with_path, with_path.clone())] {
        let mut site = site.neighbour();
        site.set(json!({"roleARN": named, "instanceProfileName": "nodes"})).reconcile().await;
        assert_eq!(site.aws().iam("GetRole", &[("RoleName", "named")]).await["Role"]["Arn"], arn);
        assert_eq!(site.field("roleARN"), arn);
        let owned = ["group kubernetes-<c>", "profile nodes", "role kubernetes-<c>-worker", "role named"];
        assert_eq!(site.lines("tag owned-by.kubermatic.k8c.io/<c> on").await, owned);
        site.set(json!({"disableIAMReconciling": named == "named"})).delete().await;
        assert_eq!(site.census().await, empty);
    }
    let mut elsewhere = site.neighbour();
    elsewhere.set(json!({"roleARN": "arn:aws:iam::000000000001:role/named"}));
    elsewhere.fails(DEPENDENCIES, "not the ARN of a role in the credentials' account").await;
    assert_eq!(site.lines("role named").await, [""; 0]);
}

#[tokio::test]
async fn kubermatics_name_passes_on_for_as_long_as_a_cluster_uses_the_role() {
    for may_read_policies in [true, false] {
        for order in [[0, 0], [1, 0], [2, 1]] {
            let mut sites = on_one_role(3, may_read_policies).await;
            let users_own = [
                ("RoleName", ROLE),
                ("PolicyName", "kubernetes-control-plane-a"),
                ("PolicyDocument", &allowing(&["s3:*"])),
            ];
            for count in 1..=3 {
                sites[count - 1].reconcile().await;
                assert_policies_are_of(&sites[..count]).await;
            }
            for index in order {
                sites.remove(index).delete().await;
                assert_policies_are_of(&sites).await;
                assert_eq!(sites[0].reconcile().await.cloud_changes(), [""; 0]);
            }
            assert_eq!(policies_on(&sites[0], ROLE).await, [(COMMON.to_owned(), sites[0].name())]);
            sites[0].aws().iam("PutRolePolicy", &users_own).await;
            sites[0].delete().await;
            assert_eq!(sites[0].lines("policy").await, ["kubernetes-control-plane-a on shared"]);
        }
    }
}

#[tokio::test]
async fn a_full_role_fails_no_cluster() {
    for may_read_policies in [true, false] {
        let mut sites = on_one_role(6, may_read_policies).await;
        for (index, site) in sites.iter_mut().enumerate() {
            let warnings = site.reconcile().await.warnings();
            assert_eq!(warnings.contains("the role shared is full"), index >= 3, "{warnings}");
            assert!(policies_on(site, ROLE).await.iter().any(|(_, cluster)| *cluster == site.name()));
        }
        for site in &mut sites {
            site.reconcile().await;
        }
        for site in &mut sites {
            site.delete().await;
        }
        assert_eq!(policies_on(&sites[0], ROLE).await, []);
    }
}

/// An earlier version gave every cluster a separate policy, beside which Kubermatic's would not fit.
#[tokio::test]
async fn a_role_that_is_full_of_separate_policies_gets_kubermatics_name_back() {
    for first_to_pass in [1, 3] {
        let mut sites = on_one_role(4, true).await;
        for site in &mut sites[..3] {
            site.reconcile().await;
        }
        let aws = sites[0].aws().clone();
        let common = [("RoleName", ROLE), ("PolicyName", COMMON)];
        let encoded = text(&aws.iam("GetRolePolicy", &common).await["PolicyDocument"]);
        let document = url::form_urlencoded::parse(encoded.as_bytes()).next().unwrap().0;
        aws.iam("DeleteRolePolicy", &common).await;
        let separate = format!("{COMMON}-{}", sites[0].name());
        aws.iam("PutRolePolicy", &[("RoleName", ROLE), ("PolicyName", &separate), ("PolicyDocument", &document)]).await;

        let warnings = sites[first_to_pass].reconcile().await.warnings();
        if first_to_pass == 3 {
            assert_contains(warnings, "the role shared is full");
            assert!(policies_on(&sites[0], ROLE).await.contains(&(COMMON.to_owned(), sites[3].name())));
        } else {
            assert_policies_are_of(&sites[..3]).await;
        }
    }
}

/// Runs the second operation from start to end while the first stands at one of its requests about
/// the role. Returns `false` if the first has not that many.
async fn interleave(at: usize, first: (&mut Site, Operation), second: (&mut Site, Operation)) -> bool {
    let gate = Gate::default();
    let held = gate.clone();
    let mut count = 0;
    first.0.simulator().intercept(move |request| {
        if request.body["RoleName"] != ROLE {
            return Fault::None;
        }
        count += 1;
        if count == at { Fault::HoldRequest(held.hold()) } else { Fault::None }
    });
    let mut outer = Box::pin(first.0.run_once(first.1));
    tokio::select! {
        () = gate.reached() => {}
        _ = &mut outer => return false,
    }
    second.0.run_once(second.1).await.done();
    gate.open();
    outer.await.done();
    true
}

#[tokio::test]
async fn two_clusters_that_come_or_go_together_lose_no_policy_and_leave_none() {
    // The first to have been reconciled holds Kubermatic's name.
    let cases = [
        (0, [(0, Reconcile), (1, Reconcile)]),
        (1, [(0, Delete), (1, Reconcile)]),
        (1, [(1, Reconcile), (0, Delete)]),
        (2, [(0, Delete), (1, Delete)]),
        (2, [(1, Delete), (0, Delete)]),
        (3, [(0, Delete), (1, Delete)]),
        (3, [(1, Delete), (0, Delete)]),
    ];
    let sweep = async |(running, [first, second]): (usize, [(usize, Operation); 2])| {
        let templates = on_one_role(running.max(2), true).await;
        let empty = templates[0].census().await;
        for at in 1.. {
            let mut sites = Vec::from_iter(templates.iter().map(Site::neighbour));
            // So that the second, and not the third, is next in line for that name.
            sites.sort_by_key(Site::name);
            for site in &mut sites[..running] {
                site.run_once(Reconcile).await.done();
            }
            let [one, other] = sites.get_disjoint_mut([first.0, second.0]).unwrap();
            if !interleave(at, (one, first.1), (other, second.1)).await {
                assert!(at > 4);
                break;
            }
            sites.retain(|site| !site.claims().is_empty());
            if !sites.is_empty() {
                assert_policies_are_of(&sites).await;
            }
            for site in &mut sites {
                site.delete().await;
            }
            assert_eq!(templates[0].census().await, empty, "{first:?} at {at}");
        }
    };
    join_all(cases.map(sweep)).await;
}

#[tokio::test]
async fn of_two_clusters_that_name_the_same_missing_role_only_one_owns_it() {
    let aws = Aws::simulated().await;
    let templates = [Site::on_aws(aws.clone()).await, Site::on_aws(aws).await];
    let empty = templates[0].census().await;
    for at in 1.. {
        let mut sites = templates.each_ref().map(Site::neighbour);
        let [one, other] = &mut sites;
        one.set(json!({"roleARN": ROLE}));
        other.set(json!({"roleARN": ROLE}));
        if !interleave(at, (one, Reconcile), (other, Reconcile)).await {
            assert!(at > 4);
            break;
        }
        assert_policies_are_of(&sites).await;
        let mut owners = sites[0].lines("tag owned-by.kubermatic.k8c.io/").await;
        owners.retain(|line| line.ends_with("on role shared"));
        assert_eq!(owners.len(), 1, "at {at}");
        if owners[0].starts_with("<c>") {
            sites.reverse();
        }
        for site in &mut sites {
            site.delete().await;
        }
        assert_eq!(sites[0].census().await, empty);
    }
}

#[tokio::test]
async fn one_stale_list_does_not_cost_another_cluster_its_policy_and_its_role() {
    let mut owner = Site::simulated("aws").await;
    let mut guest = owner.neighbour();
    owner.reconcile().await;
    let before_the_guest = owner.simulator().snapshot();
    guest.set(json!({"roleARN": owner.field("roleARN")})).reconcile().await;
    let mut stale = Some(before_the_guest);
    let role = format!("{}-control-plane", owner.default_name());
    owner.simulator().intercept(move |request| {
        let stale = stale.take_if(|_| request.action() == "ListRolePolicies" && request.body["RoleName"] == role);
        stale.map_or(Fault::None, Fault::Stale)
    });
    owner.run(Delete).await.failed(DEPENDENCIES, "other clusters use it");
    let policies = policies_on(&guest, &format!("{}-control-plane", owner.default_name())).await;
    assert!(policies.iter().any(|(_, cluster)| *cluster == guest.name()), "{policies:?}");
}

#[tokio::test]
async fn a_passing_fault_of_iam_leaks_nothing_that_was_made_before_it_was_left_alone() {
    let mut site = Site::simulated("aws").await;
    let empty = site.census().await;
    site.set(json!({"roleARN": "named", "instanceProfileName": "named"})).reconcile().await;
    site.set(json!({"disableIAMReconciling": true})).simulator().intercept(|request| {
        if request.action().starts_with("Get") { crate::support::faults::reply(503, &json!("")) } else { Fault::None }
    });
    assert!(site.run(Delete).await.failure.is_some());
    site.simulator().clear_intercept();
    site.delete().await;
    assert_eq!(site.census().await, empty);
}
