//! Follows Shoots while they change hands, and prints a line whenever one of them moves on.

use std::time::Duration;

use console::Style;
use futures::future::join_all;
use tokio::time::Instant;
use trowel_shim::{SeedClient, gardener::takeover::Shoot};

use crate::cli::terminal::cluster_line;

const POLL: Duration = Duration::from_secs(1);
/// Each look takes four requests, so many Shoots are looked at less often.
const POLL_FOR_EACH_SHOOT: Duration = Duration::from_millis(100);

pub enum Progress {
    Waiting(String),
    Done(&'static str),
    Failed(String),
}

/// Returns the number of Shoots that have failed or run out of time. `look` gets each Shoot as it was at first, and
/// as it is now. An error from it is shown, and tried again.
pub async fn for_all(
    seed: &SeedClient,
    shoots: &[Shoot],
    timeout: Duration,
    look: impl AsyncFn(&Shoot, &Shoot) -> anyhow::Result<Progress>,
) -> usize {
    let began = Instant::now();
    let pause = POLL.max(POLL_FOR_EACH_SHOOT * shoots.len() as u32);
    let follow = async |first: &Shoot| {
        let mut shown = String::new();
        loop {
            let progress = async { look(first, &Shoot::read(seed, &first.name).await?).await };
            let text = match progress.await {
                Ok(Progress::Done(text)) => {
                    cluster_line(
                        "✓",
                        Style::new().green(),
                        &first.name,
                        &format!("{text} after {} s", began.elapsed().as_secs()),
                    );
                    return true;
                }
                Ok(Progress::Failed(cause)) => {
                    cluster_line("✗", Style::new().red(), &first.name, &cause);
                    return false;
                }
                Ok(Progress::Waiting(text)) => text,
                Err(error) => format!("{error:#}"),
            };
            if began.elapsed() >= timeout {
                cluster_line(
                    "✗",
                    Style::new().red(),
                    &first.name,
                    &format!("no end after {} s: {text}", timeout.as_secs()),
                );
                return false;
            }
            if text != shown {
                cluster_line("…", Style::new().dim(), &first.name, &text);
                shown = text;
            }
            tokio::time::sleep(pause).await;
        }
    };
    join_all(shoots.iter().map(&follow)).await.into_iter().filter(|has_ended_well| !has_ended_well).count()
}
