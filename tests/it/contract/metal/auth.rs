//! The contract for metal-api's credentials and roles.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Metal, PROJECT, Reply, refused};
use crate::support::{cloud::text, read_json, upstream_data};

/// A date in the future passes, so these signatures of a POST with the salt `salt` keep.
const DATE: &str = "2099-01-01T00:00:00Z";
const ADMIN: &str = "Metal-Admin 3c2724d4879a2c6ce12a7ad1901f34ddf41de0e80430cdc0e6f3fc0160f344e5";
const EDIT: &str = "Metal-Edit ee87029f752a40f609bb8bc79ada48c428dedd5daf620cd568e69239280c4ab9";
const VIEW: &str = "Metal-View 80227a97280fe262adaac2c11132bac8ff3c78daf4c45b15706631bbea125171";

async fn post(metal: &Metal, authorization: &str, date: &str, path: &str) -> Reply {
    let headers = [("authorization", authorization), ("x-date", date), ("x-data-salt", "salt")];
    metal.send(&headers, "POST", path, json!({"projectid": PROJECT, "partitionid": "part-a"})).await
}

#[tokio::test]
async fn each_role_may_do_more_than_the_one_below() {
    let metal = Metal::start().await;
    // The 404 is for the machine that the body does not name.
    for (credentials, expected) in [
        (VIEW, [200, 403, 403]),
        ("Bearer metal-view-token", [200, 403, 403]),
        (EDIT, [200, 201, 403]),
        (ADMIN, [200, 201, 404]),
        ("Bearer metal-token", [200, 201, 404]),
    ] {
        for (path, status) in ["/v1/network/find", "/v1/network/allocate", "/v1/machine"].into_iter().zip(expected) {
            assert_eq!(post(&metal, credentials, DATE, path).await.0, status, "{credentials} {path}");
        }
    }
    refused(post(&metal, VIEW, DATE, "/v1/network/allocate").await, 403, "you are not member in one of [");
}

#[tokio::test]
async fn bad_credentials_are_a_403_that_names_the_cause() {
    let metal = Metal::start().await;
    let find = async |authorization: &str, date: &str| post(&metal, authorization, date, "/v1/ip/find").await;
    refused(find(&EDIT.replace("Edit", "Admin"), DATE).await, 403, "Wrong HMAC found");
    refused(find(ADMIN, "2099-01-01T00:00:01Z").await, 403, "Wrong HMAC found");
    refused(find("Bearer nonsense", DATE).await, 403, "jwt");
    for date in ["", "2099-01-01 00:00:00Z", "2099-01-01T00:00Z", "2099-01-01T00:00:00"] {
        refused(find(ADMIN, date).await, 403, &format!("unknown timestamp {date:?} in \"X-Date\" header"));
    }
    assert_eq!(find("Bearer other-tenant-token", DATE).await, (403, json!("tenant other not allowed")));
    assert_eq!(find("Metal-Root 00", DATE).await, (403, json!("tenant  not allowed")));
    assert_eq!(metal.send(&[], "POST", "/v1/ip/find", json!({})).await, (403, json!("tenant  not allowed")));
}

#[tokio::test]
async fn an_admins_signature_lasts_longest() {
    let metal = Metal::start().await;
    // The age is checked first, so a complaint about the signature means that the date passed.
    let young = "Wrong HMAC found";
    let old = "the timestamp in your header is too old";
    for (credentials, age, message) in
        [(ADMIN, 31, young), (ADMIN, 91, old), (EDIT, 0, young), (EDIT, 31, old), (VIEW, 0, young), (VIEW, 31, old)]
    {
        let date = (Timestamp::now() - SignedDuration::from_secs(age)).to_string();
        refused(post(&metal, credentials, &date, "/v1/ip/find").await, 403, message);
    }
}

#[tokio::test]
async fn the_signatures_of_upstreams_library_pass() {
    let Some(path) = upstream_data("metal/hmac-vectors.json") else { return };
    let bytes = |hex: &Value| -> Vec<u8> {
        let hex = text(hex);
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
    };
    let metal = Metal::start().await;
    let mut passed = 0;
    for vector in read_json(path)["vectors"].as_array().unwrap() {
        let salt = String::from_utf8(bytes(&vector["saltHex"])).unwrap();
        // Two salts are control characters, which no header can carry.
        if salt.contains(char::is_control) {
            continue;
        }
        metal.simulator.configure(|options| {
            options.metal_admin_key = bytes(&vector["keyHex"]);
            options.metal_signatures_expire = false;
        });
        let method = text(&vector["method"]);
        let (path, status) = match method.as_str() {
            "GET" => ("/v1/network/internet", 200),
            "DELETE" => ("/v1/ip/free/192.0.2.1", 404),
            "PUT" => ("/v1/nothing", 404),
            _ => ("/v1/ip/find", 200),
        };
        // The scheme is not signed, and the server brings the date to UTC seconds before it signs.
        for date in [&vector["xDate"], &vector["time"]] {
            let request = metal.client.request(method.parse().unwrap(), metal.simulator.metal_url() + path);
            let request = request.header("authorization", format!("Metal-Admin {}", text(&vector["mac"])));
            let request = request.header("x-date", text(date)).header("x-data-salt", &salt).json(&json!({}));
            assert_eq!(request.send().await.unwrap().status(), status, "{vector}");
        }
        passed += 1;
    }
    assert_eq!(passed, 11);
}
