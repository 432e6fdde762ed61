//! The contract for the filters and the paging of Neutron's lists.

use serde_json::{Value, json};

use super::{NO_SUCH_ID, Neutron, assert_refused, each, id};
use crate::support::cloud::{Cloud, on_both_clouds, text};

on_both_clouds!(
    filters_narrow_and_repeated_values_widen,
    an_unknown_filter_is_refused,
    a_full_last_page_still_links_to_a_next,
);

async fn filters_narrow_and_repeated_values_widen(cloud: Cloud) {
    let project = cloud.project().await;
    let a = id(&project.create("network", json!({"name": "a", "description": "x y"})).await);
    let b = id(&project.create("network", json!({"name": "b", "admin_state_up": false})).await);

    for (query, names) in [
        (String::new(), &["a", "b"][..]),
        (format!("id={a}&id={b}&id={NO_SUCH_ID}"), &["a", "b"]),
        (format!("id={a}&id={b}&name=b"), &["b"]),
        ("description=x+y".into(), &["a"]),
        ("admin_state_up=False".into(), &["b"]),
        ("name=".into(), &[]),
    ] {
        let listed = project.get(&format!("networks?project_id={}&{query}", project.id)).await;
        assert_eq!(each(&listed.body["networks"], "name"), names, "{query}");
    }
    let brief = project.get(&format!("networks?id={a}&fields=id&fields=name")).await;
    assert_eq!(brief.body, json!({"networks": [{"id": a, "name": "a"}]}));
}

async fn an_unknown_filter_is_refused(cloud: Cloud) {
    let project = cloud.project().await;
    for path in ["networks?colour=red", "routers?status=ACTIVE", "subnets?dns_nameservers=192.0.2.1"] {
        assert_refused(project.get(path).await, 400, "HTTPBadRequest");
    }
}

async fn a_full_last_page_still_links_to_a_next(cloud: Cloud) {
    let project = cloud.project().await;
    let created = json!([project.network().await, project.network().await]);

    let mut pages = Vec::new();
    let mut next = Some(format!("project_id={}&limit=1", project.id));
    while let Some(query) = next {
        let page = project.get(&format!("networks?{query}")).await.body;
        pages.push(each(&page["networks"], "id"));
        next = next_query(&page["networks_links"]);
    }

    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [1, 1, 0]);
    assert_eq!(pages.concat(), each(&created, "id"));
    let gone = project.get(&format!("networks?limit=1&marker={NO_SUCH_ID}")).await;
    assert_refused(gone, 404, "NetworkNotFound");
}

pub fn next_query(links: &Value) -> Option<String> {
    let link = links.as_array()?.iter().find(|link| link["rel"] == "next")?;
    Some(text(&link["href"]).split_once('?')?.1.into())
}
