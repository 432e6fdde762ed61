//! Asking before a deletion.

use std::io::{IsTerminal, Write};

use anyhow::ensure;
use trowel_api::{Operation, client::Client};

use super::{manifests::Target, survey};

/// Shows what would go, and fails unless the answer is yes. With a pipe on either side, nobody is there to ask.
pub async fn deletion(service: &Client, targets: impl Iterator<Item = &Target>) -> anyhow::Result<()> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        return Ok(());
    }
    survey::show(service, Operation::Delete, targets).await;
    write!(std::io::stdout(), "\nDelete? This cannot be undone. [y/N] ")?;
    std::io::stdout().flush()?;
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await??;
    let answer = answer.unwrap_or_default().trim().to_lowercase();
    ensure!(answer == "y" || answer == "yes", "not confirmed, so nothing was deleted");
    Ok(())
}
