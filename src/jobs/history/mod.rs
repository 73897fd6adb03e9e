//! Why code is as it is: the commits that touched a file or last wrote some of its lines, with the reasons behind them.

mod excerpt;
mod found;
mod git;
mod lines;
mod local;
mod remote;
mod reply;
mod request;

pub use reply::*;
pub use request::Request;

use crate::catalog::Reference;
use crate::jobs::read::repo_or_url;
use crate::jobs::{Cost, Job, Services};
use crate::report::{Error, Report, Result};
use crate::runtime::{RequestContext, Stop};

impl Job for Request {
    const NAME: &'static str = "history";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        self.repo.iter().chain(&self.url)
    }

    fn cost(&self) -> Cost {
        Cost { slow_cpu: 2, github: 3, ..Cost::default() }
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let reference = services.catalog.parse(repo_or_url(&self.repo, &self.url)?)?;
        let asked = self.check(&reference)?;
        let found = match &reference {
            Reference::GitHub(link) => remote::find(services, cx, link, asked).await?,
            _ => local::find(services, cx, &reference, asked).await?,
        };
        let usage = cx.usage();
        let reply = services.cpu.run_until(cx, move |stop: &Stop| Reply::of(found, usage, stop)).await?;
        Ok(Reply { usage: cx.usage(), ..reply.ok_or_else(|| Error::deadline("the reasons to be read"))? })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}
