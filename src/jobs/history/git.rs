//! Runs the `git` program on a checkout that is not trusted. Everything here blocks.
//!
//! A checkout's settings can name programs to run: filters, text converters, a file monitor, a signature checker, a remote
//! to fetch missing objects from. Instead of turning each off, git is given an empty repository of our own that borrows
//! the checkout's objects. Only `rev-parse`, which says where those are and runs nothing, sees the checkout's settings.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::config::MB;
use crate::github::{Blamed, Commit};
use crate::report::{Code, Error, Result};
use crate::runtime::Stop;

const MAX_OUTPUT_BYTES: u64 = 32 * MB;
const LOOK_EVERY: Duration = Duration::from_millis(3);
const FORMAT: &str = "--format=%H %ct %B";

pub struct Git<'a> {
    own: TempDir,
    objects: PathBuf,
    /// From the checkout's root to the folder that was opened.
    prefix: String,
    head: String,
    /// The commits whose parents a shallow clone lacks.
    shallow: String,
    stop: &'a Stop,
}

impl<'a> Git<'a> {
    /// `title` is what errors call the folder.
    pub fn open(folder: &Path, scratch: &Path, title: &str, stop: &'a Stop) -> Result<Self> {
        let own = tempfile::Builder::new().prefix("git-").tempdir_in(scratch).map_err(unwritable)?;
        let mut command = command();
        // Git distrusts a folder that another user owns because of its settings, which do no harm here.
        command.args(["-c", "safe.directory=*", "-C"]).arg(folder);
        command.args(["rev-parse", "--git-common-dir", "--show-prefix", "HEAD"]);
        let found = run(command, own.path(), "", stop)?.unwrap_or_default();
        let found = String::from_utf8_lossy(&found);
        let is_sha = |text: &str| matches!(text.len(), 40 | 64) && text.bytes().all(|it| it.is_ascii_hexdigit());
        let (common, prefix, head) = match Vec::from_iter(found.lines())[..] {
            [common, prefix, head] if is_sha(head) => (folder.join(common), prefix.into(), head.to_owned()),
            _ => return Err(Error::not_found(format!("{title} is not in a git checkout that has commits"))),
        };
        let mut shallow = String::new();
        if common.join("shallow").is_file() {
            let read = fs::File::open(common.join("shallow"))
                .and_then(|it| it.take(MAX_OUTPUT_BYTES).read_to_string(&mut shallow));
            read.map_err(|cause| Error::internal("read a shallow checkout", cause))?;
        }
        let hash = if head.len() == 64 { "[extensions]\nobjectformat = sha256\n" } else { "" };
        let config = format!("[core]\nrepositoryformatversion = 1\nbare = true\n{hash}");
        fs::create_dir(own.path().join("refs")).map_err(unwritable)?;
        for (name, text) in [("HEAD", &head), ("config", &config), ("shallow", &shallow)] {
            if !text.is_empty() {
                fs::write(own.path().join(name), text).map_err(unwritable)?;
            }
        }
        Ok(Self { own, objects: common.join("objects"), prefix, head, shallow, stop })
    }

    /// From the checkout's root, for a name in the folder that was opened.
    pub fn path_of(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn is_cut_at(&self, sha: &str) -> bool {
        self.shallow.lines().any(|line| line == sha)
    }

    /// The newest commits that touched a path. `--follow` would go on into the commits of files that are not served.
    pub fn log(&self, path: &str, count: usize) -> Result<Vec<Commit>> {
        let path = if path.is_empty() { "." } else { path };
        Ok(commits(&self.run(&["log", "-z", FORMAT, &format!("-{count}"), &self.head, "--", path], "")?))
    }

    /// A file as the last commit has it. It is empty if that has none.
    pub fn committed(&self, path: &str) -> Result<Vec<u8>> {
        let entry = self.run(&["ls-tree", &self.head, "--", path], "")?;
        match Vec::from_iter(String::from_utf8_lossy(&entry).split_whitespace().take(3))[..] {
            [_, "blob", sha] => self.run(&["cat-file", "blob", sha], ""),
            _ => Ok(Vec::new()),
        }
    }

    pub fn blame(&self, path: &str, first: u32, last: u32) -> Result<Vec<Blamed>> {
        let output = self.run(&["blame", "--incremental", &format!("-L{first},{last}"), &self.head, "--", path], "")?;
        let output = String::from_utf8_lossy(&output);
        let run = |line| match Vec::from_iter(str::split(line, ' '))[..] {
            [sha, _, first, count] if sha.len() == self.head.len() => {
                Some((sha, first.parse::<u32>().ok()?, count.parse::<u32>().ok()?))
            }
            _ => None,
        };
        let runs = Vec::from_iter(output.lines().filter_map(run));
        let shas: BTreeSet<_> = runs.iter().map(|(sha, ..)| format!("{sha}\n")).collect();
        let commits = commits(&self.run(&["log", "-z", FORMAT, "--no-walk", "--stdin"], &String::from_iter(shas))?);
        let commits: HashMap<_, _> = commits.iter().map(|commit| (&*commit.sha, commit)).collect();
        let blamed = |(sha, first, count): (&str, u32, u32)| {
            Some(Blamed { first, last: first + count - 1, commit: Commit::clone(commits.get(sha)?) })
        };
        Ok(runs.into_iter().filter_map(blamed).collect())
    }

    fn run(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut command = command();
        command.env("GIT_DIR", self.own.path()).env("GIT_OBJECT_DIRECTORY", &self.objects).args(arguments);
        run(command, self.own.path(), input, self.stop)?.ok_or_else(|| {
            Error::upstream("git could not read the history; the checkout may be a partial clone, or be damaged")
        })
    }
}

/// It sees none of the service's secrets, and none of the user's or the machine's settings. A path is never a pattern.
fn command() -> Command {
    let mut command = Command::new("git");
    let needed =
        std::env::vars_os().filter(|(name, _)| ["PATH", "SYSTEMROOT"].iter().any(|it| name.eq_ignore_ascii_case(it)));
    command.env_clear().envs(needed);
    command.envs(["GIT_CONFIG_NOSYSTEM", "GIT_LITERAL_PATHSPECS", "GIT_NO_LAZY_FETCH"].map(|name| (name, "1")));
    command.env("GIT_ALLOW_PROTOCOL", "").arg("--no-pager");
    command
}

/// Its output, or `None` if it failed. Files stand in for pipes, so that nothing waits on a process that hangs.
fn run(mut command: Command, scratch: &Path, input: &str, stop: &Stop) -> Result<Option<Vec<u8>>> {
    let mut prepare = || {
        let (mut stdin, stdout) = (tempfile::tempfile_in(scratch)?, tempfile::tempfile_in(scratch)?);
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        command.stdin(stdin).stdout(stdout.try_clone()?).stderr(Stdio::null());
        Ok(stdout)
    };
    let mut output = prepare().map_err(unwritable)?;
    let failed = |cause: io::Error| match cause.kind() {
        io::ErrorKind::NotFound => Error::new(
            Code::NotConfigured,
            "a local folder's history needs the `git` program, which the service cannot find",
        ),
        _ => Error::internal("run git", cause),
    };
    let mut child = command.spawn().map_err(failed)?;
    let ended = loop {
        let status = child.try_wait();
        if output.metadata().is_ok_and(|it| it.len() > MAX_OUTPUT_BYTES) {
            break Err(Error::new(Code::TooLarge, "git's answer is too long; lower `limit`, or ask for fewer lines"));
        }
        match status.map_err(failed).transpose() {
            Some(ended) => break ended,
            None if stop.is_due() => break Err(Error::deadline("git")),
            None => std::thread::sleep(LOOK_EVERY),
        }
    };
    let _ = child.kill().and_then(|()| child.wait());
    let mut bytes = Vec::new();
    let succeeded = ended?.success();
    output.rewind().and_then(|()| output.read_to_end(&mut bytes)).map_err(failed)?;
    Ok(succeeded.then_some(bytes))
}

fn commits(output: &[u8]) -> Vec<Commit> {
    let commit = |record: &str| {
        let (sha, (seconds, message)) =
            record.split_once(' ').and_then(|(sha, rest)| Some((sha, rest.split_once(' ')?)))?;
        let date = seconds.parse().ok().and_then(|it| jiff::Timestamp::from_second(it).ok()).unwrap_or_default();
        Some(Commit { sha: sha.into(), date, message: message.into() })
    };
    String::from_utf8_lossy(output).split('\0').filter_map(commit).collect()
}

fn unwritable(cause: io::Error) -> Error {
    Error::unwritable("git's files", cause)
}
