//! What Linux tells of a process, and the limits that it can set.

use std::ops::Range;
use std::process::Command;

use tokio::process::Child;

const TICKS_A_SECOND: f64 = 100.0;

/// It is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn cpu_secs(&self) -> f64 {
        stat_secs(&self.id(), 13)
    }

    /// By its name in `/proc/PID/status`.
    pub fn memory_mb(&self, kind: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(kind)).expect("the service lives");
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }

    pub fn cap_address_space(&self, bytes: u64) {
        output(Command::new("prlimit").args([format!("--pid={}", self.id()), format!("--as={bytes}")]));
    }

    fn id(&self) -> String {
        self.0.id().unwrap().to_string()
    }
}

/// Of the commands that this process has run to their end.
pub fn commands_cpu_secs() -> f64 {
    stat_secs("self", 15)
}

/// Keeps this process, and those that it starts, to these cores.
pub fn run_on(cores: Range<usize>) {
    let choice = [format!("{}-{}", cores.start, cores.end - 1), std::process::id().to_string()];
    output(Command::new("taskset").arg("-apc").args(choice));
}

pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// User and system time, which stand side by side.
fn stat_secs(process: &str, field: usize) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    stat.split(' ').skip(field).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}
