//! A client that asks again and again, with a new connection each time, and notes its longest wait for an answer.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub struct Watch {
    is_over: Arc<AtomicBool>,
    client: Option<JoinHandle<Duration>>,
}

impl Watch {
    /// From this machine, with a second for each answer.
    pub fn of(url: &str) -> Self {
        Self::command(&["curl", "-fsk", "--noproxy", "*", "--max-time", "1", url])
    }

    pub fn command(words: &[&str]) -> Self {
        let (is_over, mut command) = (Arc::new(AtomicBool::new(false)), Command::new(words[0]));
        command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let client = std::thread::spawn({
            let is_over = is_over.clone();
            move || {
                let (mut last, mut longest) = (Instant::now(), Duration::ZERO);
                while !is_over.load(Ordering::Relaxed) {
                    let has_answer = command.status().unwrap().success();
                    longest = longest.max(last.elapsed());
                    last = if has_answer { Instant::now() } else { last };
                    std::thread::sleep(Duration::from_millis(250));
                }
                longest
            }
        });
        Self { is_over, client: Some(client) }
    }

    #[track_caller]
    pub fn assert_no_gap_over(mut self, seconds: u64, what: &str) {
        self.is_over.store(true, Ordering::Relaxed);
        let longest = self.client.take().unwrap().join().unwrap();
        println!("{what}: the longest gap was {longest:.1?}");
        assert!(longest <= Duration::from_secs(seconds), "{what}: a gap of {longest:?}");
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}
