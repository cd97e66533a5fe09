//! The manual, followed as a reader would. README.md says what is done with each kind of block.

mod layers;
mod links;
mod markdown;
mod pages;
mod reader;
