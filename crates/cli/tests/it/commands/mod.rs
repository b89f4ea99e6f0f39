mod audit;
mod browse;
mod demo;
mod extremes;
mod install;
mod page;
mod report;
mod written;
