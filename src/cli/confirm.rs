//! Asking before a step that is hard to undo.

use std::io::{IsTerminal, Write};

use anyhow::ensure;
use trowel_api::{Operation, client::Client};

use super::{manifests::Target, survey};

/// Shows what would go, and fails unless the answer is yes. With a pipe on either side, nobody is there to ask.
pub async fn deletion(service: &Client, targets: impl Iterator<Item = &Target>) -> anyhow::Result<()> {
    if !has_terminal() {
        return Ok(());
    }
    survey::show(service, Operation::Delete, targets).await;
    ensure!(ask("Delete? This cannot be undone.").await?, "not confirmed, so nothing was deleted");
    Ok(())
}

/// Fails unless there is somebody to ask, and the answer is yes.
pub async fn require_yes(question: &str) -> anyhow::Result<()> {
    ensure!(has_terminal(), "there is no terminal to ask on, so nothing was changed; add --yes to go ahead");
    ensure!(ask(question).await?, "not confirmed, so nothing was changed");
    Ok(())
}

fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// Whether the answer is yes.
async fn ask(question: &str) -> anyhow::Result<bool> {
    write!(std::io::stdout(), "\n{question} [y/N] ")?;
    std::io::stdout().flush()?;
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await??;
    let answer = answer.unwrap_or_default().trim().to_lowercase();
    Ok(answer == "y" || answer == "yes")
}
