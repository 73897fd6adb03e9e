//! The service under strain: a noisy neighbour, overload, a burst, every costly input at once, and a long mixed load.

use std::time::{Duration, Instant};

use futures::future::{join, join_all};

use crate::load::{Answer, at_rate, crowd, percentile, tally};
use crate::number;
use crate::scene::{Cores, Scene};
use crate::work::{self, JOBS, NOISE, QUIET, Work};

const QUIET_RATE: f64 = 10.0;
const OVERLOAD: f64 = 5.0;
/// Beyond this, the load itself would take the machine.
const MAX_RATE: f64 = 3000.0;
const DEADLINE: Duration = Duration::from_secs(3);
/// Of each job, in the long mixed load.
const SOAK_RATE: f64 = 2.0;
const SOAK_PARTS: u32 = 10;

fn chosen(all: &[Work]) -> impl Iterator<Item = &Work> {
    all.iter().filter(|work| std::env::var("ONLY").unwrap_or_default().split(',').any(|text| work.name.contains(text)))
}

/// A key with a share of 0.1 makes each noise, beside another key's ordinary requests.
pub async fn neighbour(length: Duration) {
    let scene = Scene::start(Cores::All, &[]).await;
    let quiet = || join_all(QUIET.iter().map(|work| at_rate(QUIET_RATE, length, || scene.ask("quiet", work, None))));
    let idle = quiet().await;
    println!("\nThe quiet key's p99 in ms, and as a ratio to idle. The target is 5, or 250 ms, and no failure.");
    println!("{:22}{}  failed", "", QUIET.map(|work| format!("{:>18}", work.name)).concat());
    let row = |name: &str, answers: &[Vec<Answer>]| {
        let cell = |(now, idle): (&Vec<_>, &Vec<_>)| {
            format!("{:10.0} ({:5.1})", percentile(now, 0.99), percentile(now, 0.99) / percentile(idle, 0.99))
        };
        let failed = tally(answers.iter().flatten().filter(|answer| !answer.is_whole()));
        println!("{name:22}{}  {failed}", answers.iter().zip(&idle).map(cell).collect::<String>());
    };
    row("idle", &idle);
    for noise in chosen(&NOISE) {
        let (answers, _) = join(quiet(), crowd(noise.callers, length, || scene.ask("noisy", noise, None))).await;
        row(noise.name, &answers);
        scene.until_idle().await;
    }
}

/// Whole answers a second when each caller waits for the last, and when five times as many are offered. The service has
/// half of the cores, so that the load takes none of its time.
pub async fn overload(length: Duration) {
    let scene = Scene::start(Cores::Half, &[]).await;
    println!(
        "\nWhole answers a second, with a deadline of {DEADLINE:?}: the median round. The target is a ratio of 0.9."
    );
    println!("{:22}  capacity   offered  ratio   of all rounds  refusal p99 ms  ends", "");
    for job in chosen(&JOBS) {
        scene.ask("whole", job, None).await;
        let mut rounds = Vec::new();
        for _ in 0..number("ROUNDS", 3) {
            rounds.push(Round::of(&scene, job, length).await);
        }
        rounds.sort_by(|a, b| a.ratio.total_cmp(&b.ratio));
        let (name, least, most) = (job.name, rounds[0].ratio, rounds[rounds.len() - 1].ratio);
        let Round { capacity, offered, ratio, answers } = rounds.swap_remove(rounds.len() / 2);
        let ends = tally(&answers);
        let refusal = percentile(&Vec::from_iter(answers.into_iter().filter(|it| it.end == "overloaded")), 0.99);
        println!("{name:22}{capacity:10.1}{offered:10.1}{ratio:7.2}{least:8.2} to {most:.2}{refusal:16.0}  {ends}");
    }
}

/// A calm and then a flood. They follow each other closely, because a machine's speed drifts.
struct Round {
    capacity: f64,
    offered: f64,
    ratio: f64,
    answers: Vec<Answer>,
}

impl Round {
    async fn of(scene: &Scene, job: &Work, length: Duration) -> Self {
        // The queues fill during the first deadline, and empty after the last request.
        let rate = |began: Instant, answers: &[Answer]| {
            let counts = |answer: &&Answer| (DEADLINE..DEADLINE + length).contains(&(answer.ended - began));
            answers.iter().filter(|answer| answer.is_whole()).filter(counts).count() as f64 / length.as_secs_f64()
        };
        let began = Instant::now();
        let capacity = rate(began, &crowd(job.callers, DEADLINE + length, || scene.ask("whole", job, None)).await);
        scene.until_idle().await;
        let (began, offered) = (Instant::now(), (capacity * OVERLOAD).clamp(1.0, MAX_RATE));
        let answers = at_rate(offered, DEADLINE + length, || scene.ask("quiet", job, Some(DEADLINE))).await;
        scene.until_idle().await;
        Self { capacity, offered, ratio: rate(began, &answers) / capacity.min(offered), answers }
    }
}

/// Open questions all at once, with ten code searches between them and nothing indexed.
pub async fn burst() {
    println!("\n500 open questions at once. The target is code for every one that is admitted.");
    for latency in [80, 400].map(Duration::from_millis) {
        let scene = Scene::cold(Cores::All, &[]).await;
        scene.github.world().latency = latency;
        scene.github.world().quota.insert("code_search", 10);
        let answers = join_all((0..500).map(|_| scene.ask("whole", &work::OPEN, None))).await;
        let (refused, admitted): (Vec<_>, Vec<_>) = answers.into_iter().partition(|answer| answer.end == "overloaded");
        let with_code = admitted.iter().filter(|answer| answer.has_code).count();
        println!(
            "GitHub answers in {latency:?}: {with_code} of {} admitted have code ({})",
            admitted.len(),
            tally(&admitted)
        );
        println!("  {} refused, half of them within {:.0} ms", refused.len(), percentile(&refused, 0.5));
    }
}

/// Every noise at once, from a key with no limit, and under a cap of 2 GB on address space.
pub async fn everything(length: Duration) {
    let scene = Scene::start(Cores::All, &[]).await;
    scene.process.cap_address_space(2 << 30);
    let noises = chosen(&NOISE)
        .map(|noise| async { (noise.name, crowd(noise.callers, length, || scene.ask("whole", noise, None)).await) });
    let (ends, probes) = join(join_all(noises), at_rate(20.0, length, || scene.probe())).await;
    println!("\nEverything at once for {length:?}. The targets are 600 MB, 250 ms, and gauges at 0.");
    ends.iter().for_each(|(name, answers)| println!("{name:22}{}", tally(answers)));
    println!(
        "/healthz: {}; p99 {:.0} ms, slowest {:.0} ms",
        tally(&probes),
        percentile(&probes, 0.99),
        percentile(&probes, 1.0)
    );
    println!("peak resident memory: {} MB", scene.process.memory_mb("VmHWM"));
    println!("every gauge at 0 after {:.1?}", scene.until_idle().await);
}

/// Every job at a steady rate, with a small cache, while new repositories come and one is pushed to.
pub async fn soak(length: Duration) {
    let scene = Scene::start(Cores::All, &[("cache.max_memory_mb", "64")]).await;
    println!("\nMixed load for {length:?}, with a cache of 64 MB. The target is 150 MB resident, and flat.");
    println!("resident MB  not mapped  ends");
    for part in 0..SOAK_PARTS {
        scene.push_to_small(part as usize);
        let jobs = JOBS.iter().map(|job| (job, SOAK_RATE)).chain([(&work::NEW, SOAK_RATE / 20.0)]);
        let scene = &scene;
        let asked = jobs.map(|(job, rate)| at_rate(rate, length / SOAK_PARTS, move || scene.ask("quiet", job, None)));
        let ends = tally(join_all(asked).await.iter().flatten());
        println!("{:11}{:12}  {ends}", scene.process.memory_mb("VmRSS"), scene.process.memory_mb("RssAnon"));
        scene.until_idle().await;
    }
}
