mod audit;
mod browse;
mod demo;
mod install;
mod page;
mod report;
mod written;
