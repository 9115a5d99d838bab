//! `queuelens doctor`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use reqwest::Method;

use crate::access::Client;
use crate::doctor::{Finding, Report, Severity};

#[derive(clap::Args)]
pub struct Args {
    /// Look at what arrived in this time, such as 10m or 7d [default: 24h, or less on a busy server]
    #[arg(long, value_name = "DURATION")]
    since: Option<humantime::Duration>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: Client,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let request = args.client.request(Method::GET, "/api/doctor")?.query(&[("fresh", true)]);
    let request = request.query(&[("since", args.since.map(|since| since.to_string()))]);
    let report: Report = args.client.send(request).await?.json().await?;

    let mut out = Vec::new();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        print_report(&mut out, &report)?;
    }
    std::io::stdout().write_all(&out)?;
    let healthy = report.errors.is_empty() && report.findings.iter().all(|each| each.severity == Severity::Advice);
    Ok(if healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_report(out: &mut impl Write, report: &Report) -> std::io::Result<()> {
    for finding in &report.findings {
        print_finding(out, finding)?;
    }
    for failure in &report.errors {
        writeln!(out, "The check {} could not be made: {}\n", failure.check, failure.error)?;
    }
    let Report { since, jobs, .. } = report;
    match (jobs, report.findings.len()) {
        (0, 0) => writeln!(
            out,
            "No jobs arrived in the last {since}. Point OTEL_EXPORTER_OTLP_ENDPOINT at this server, in the workers \
             and in the code that dispatches; the dashboard's page /connect shows how."
        ),
        (_, 0) => writeln!(out, "No findings in the {jobs} jobs of the last {since}."),
        (_, 1) => writeln!(out, "1 finding in the {jobs} jobs of the last {since}."),
        (_, count) => writeln!(out, "{count} findings in the {jobs} jobs of the last {since}."),
    }
}

fn print_finding(out: &mut impl Write, finding: &Finding) -> std::io::Result<()> {
    let severity = format!("{:?}", finding.severity).to_uppercase();
    let last_seen = finding.last_seen.format("%F %R UTC");
    writeln!(out, "{severity}: {} ({}, last seen {last_seen})", finding.title, finding.check)?;
    writeln!(out, "  {}", finding.explanation)?;
    for evidence in &finding.evidence {
        writeln!(out, "  - {evidence}")?;
    }
    writeln!(out, "  Fix: {}\n", finding.fix)?;
    if let Some(paste) = &finding.paste {
        paste.lines().try_for_each(|line| writeln!(out, "      {line}"))?;
        writeln!(out)?;
    }
    Ok(())
}
