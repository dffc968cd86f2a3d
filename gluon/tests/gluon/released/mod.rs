//! Users' programs. They were written against release 0.1.0, and must go on compiling and passing unchanged.

mod operator;
mod serve;
mod train;
