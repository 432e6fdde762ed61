//! One thing to know about a cluster.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;
use trowel_api::{json::text_at, text::printable, v1::blocker::Party};
use trowel_gardener::Code;

/// A request is normally taken up within seconds.
pub const UNANSWERED_LIMIT: SignedDuration = SignedDuration::from_mins(5);
/// A pass of the Go extension may say nothing new for 20 minutes.
pub const NO_PROGRESS_LIMIT: SignedDuration = SignedDuration::from_mins(30);
const MAX_MESSAGE: usize = 2500;
const MAX_CODE: usize = 100;
const CLUSTERS_OWNER: &str = "the cluster's owner";

/// From the gravest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Failing,
    Stuck,
    Paused,
    Drifted,
    Held,
    Rolling,
}

/// This is also the JSON output.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub state: State,
    /// The kind of the object that shows it. Empty if it is about the whole cluster.
    pub kind: &'static str,
    pub since: Option<Timestamp>,
    pub message: String,
    /// Gardener's error codes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub codes: Vec<String>,
    /// Who must act on a failure.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub to_act: String,
}

impl State {
    pub const ALL: [Self; 6] = [Self::Failing, Self::Stuck, Self::Paused, Self::Drifted, Self::Held, Self::Rolling];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Stuck => "stuck",
            Self::Paused => "paused",
            Self::Drifted => "drifted",
            Self::Held => "held",
            Self::Rolling => "rolling",
        }
    }

    /// A roll ends by itself. All the others last until somebody acts.
    pub fn needs_attention(self) -> bool {
        self != Self::Rolling
    }
}

impl Finding {
    pub(super) fn new(state: State, kind: &'static str, since: Option<Timestamp>, message: &str) -> Self {
        Self { state, kind, since, message: printable(message, MAX_MESSAGE), codes: Vec::new(), to_act: String::new() }
    }

    /// `None` unless the condition is true.
    pub(super) fn of_condition(state: State, kind: &'static str, condition: &Value) -> Option<Self> {
        (condition["status"] == "True")
            .then(|| Self::new(state, kind, began(condition), text_at(condition, "/message")))
    }

    pub(super) fn failure<'a>(
        kind: &'static str,
        since: Option<Timestamp>,
        message: &str,
        codes: impl Iterator<Item = &'a str>,
    ) -> Self {
        let codes = Vec::from_iter(codes.map(|code| printable(code, MAX_CODE)));
        Self { to_act: to_act(message, &codes), codes, ..Self::new(State::Failing, kind, since, message) }
    }

    /// The finding for an object that has been waiting `since` then, and the time from which it holds.
    pub(super) fn stuck(
        kind: &'static str,
        since: Option<Timestamp>,
        limit: SignedDuration,
        message: &str,
    ) -> Option<(Timestamp, Self)> {
        Some((since?.checked_add(limit).ok()?, Self::new(State::Stuck, kind, since, message)))
    }
}

pub(super) fn time_at(object: &Value, pointer: &str) -> Option<Timestamp> {
    text_at(object, pointer).parse().ok()
}

/// Kubermatic gives a condition no transition time until its status changes.
pub(super) fn began(condition: &Value) -> Option<Timestamp> {
    time_at(condition, "/lastTransitionTime").or(time_at(condition, "/lastHeartbeatTime"))
}

/// A message that lists what is in the way names who must remove it. Otherwise the codes decide.
fn to_act(message: &str, codes: &[String]) -> String {
    let parties = [Party::ProjectOwner, Party::PlatformOperator, Party::CloudOperator].map(Party::words);
    if let Some((_, end)) = message.split_once("(to act: ")
        && parties.iter().any(|party| end.contains(party))
    {
        return Vec::from_iter(parties.into_iter().filter(|party| end.contains(party))).join(" and ");
    }
    let has_any = |wanted: &[Code]| wanted.iter().any(|code| codes.iter().any(|given| given == code.as_str()));
    let party = if has_any(&[Code::ConfigurationProblem, Code::RetryableConfigurationProblem]) {
        CLUSTERS_OWNER
    } else if has_any(&[Code::Unauthenticated, Code::Unauthorized, Code::QuotaExceeded, Code::Dependencies]) {
        Party::ProjectOwner.words()
    } else if codes.is_empty() {
        Party::PlatformOperator.words()
    } else {
        Party::CloudOperator.words()
    };
    party.to_owned()
}
