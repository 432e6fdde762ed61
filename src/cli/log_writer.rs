//! Writes the log to standard error without ever waiting for whoever reads it.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;

/// Lines that find this much waiting are dropped.
const BUFFER_BYTES: usize = 1 << 20;
/// How long the last lines may keep the process from exiting.
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// There is one standard error, and the ways out of the process all need to find its buffer.
static BUFFER: OnceLock<Arc<Buffer>> = OnceLock::new();

/// Takes one whole line with each write, as `tracing_subscriber` gives them.
pub struct LogWriter;

#[derive(Default)]
struct Buffer {
    state: Mutex<State>,
    changed: Condvar,
    dropped_lines: Counter,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    is_writing: bool,
    /// How many lines were dropped since the log last reported that.
    dropped_lines: u64,
    /// The last lines say why the process ends, so they are kept even if the buffer is full.
    is_ending: bool,
}

pub fn start() -> io::Result<()> {
    // A file needs no reader, and written directly it has every line even if the process is killed.
    let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    if stderr.metadata()?.is_file() {
        return Ok(());
    }
    let buffer = BUFFER.get_or_init(Arc::default).clone();
    std::thread::Builder::new().name("log".to_owned()).spawn(move || buffer.drain_into(stderr))?;
    Ok(())
}

pub fn dropped_lines() -> Counter {
    BUFFER.get().map(|buffer| buffer.dropped_lines.clone()).unwrap_or_default()
}

/// Logs the process's last lines, if it has any, and gives all that is left a moment to be read.
pub fn finish(log_last_lines: impl FnOnce()) {
    let Some(buffer) = BUFFER.get() else { return log_last_lines() };
    buffer.state.lock().is_ending = true;
    log_last_lines();
    let is_busy = |state: &mut State| state.is_writing || !state.lines.is_empty();
    buffer.changed.wait_while_for(&mut buffer.state.lock(), is_busy, FLUSH_TIME);
}

impl Buffer {
    fn push(&self, line: &[u8]) {
        let mut state = self.state.lock();
        if state.lines.len() >= BUFFER_BYTES && !state.is_ending {
            state.dropped_lines += 1;
            self.dropped_lines.inc();
            return;
        }
        state.lines.extend_from_slice(line);
        self.changed.notify_all();
    }

    fn drain_into(&self, mut stderr: File) {
        loop {
            let mut state = self.state.lock();
            state.is_writing = false;
            self.changed.notify_all();
            self.changed.wait_while(&mut state, |state| state.lines.is_empty());
            state.is_writing = true;
            let lines = std::mem::take(&mut state.lines);
            let dropped = std::mem::take(&mut state.dropped_lines);
            drop(state);

            if dropped > 0 {
                tracing::warn!("dropped {dropped} log lines, because standard error was not read");
            }
            // If the reader has gone, there is nobody left to tell.
            let _ = stderr.write_all(&lines);
        }
    }
}

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match BUFFER.get() {
            Some(buffer) => buffer.push(line),
            None => io::stderr().write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
