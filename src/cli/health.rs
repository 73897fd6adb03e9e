//! `sluice health`, for an image that has no shell or curl.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::time::Duration;

use super::{Exit, Setup, Stop};

const PATIENCE: Duration = Duration::from_secs(2);

/// Exit 0 if the service on this machine answers, and 1 if not
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, setup: Setup) -> Result<Exit, Stop> {
    let mut address = setup.settings(&[])?.server.listen;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { IpAddr::V4(Ipv4Addr::LOCALHOST) } else { Ipv6Addr::LOCALHOST.into() });
    }
    let ask = || {
        let (mut stream, mut status_line) = (TcpStream::connect_timeout(&address, PATIENCE)?, [0; 12]);
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
        stream.read_exact(&mut status_line).map(|()| status_line.ends_with(b" 200"))
    };
    let healthy = ask().inspect_err(|cause| eprintln!("nothing answers on {address}: {cause}"));
    Ok(if healthy.unwrap_or(false) { Exit::Done } else { Exit::Negative })
}
