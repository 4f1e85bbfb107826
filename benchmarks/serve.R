# Evaluates one quoted piece of code for each line of input, and answers in one line.

# R evaluates `call` where it is first used: between the two readings of the clock.
.race <- function(call, answer, file) {
  processor <- proc.time()
  clock <- Sys.time()
  fit <- call
  seconds <- as.numeric(Sys.time() - clock, units = "secs")
  processor <- sum((proc.time() - processor)[1:2])
  array <- answer(fit)
  writeBin(as.double(array), file)
  c(seconds, processor, if (is.null(dim(array))) length(array) else dim(array))
}

.input <- file("stdin", "r")
while (length(.line <- readLines(.input, 1))) {
  invisible(capture.output(.reply <- tryCatch(
    c("ok", suppressWarnings(eval(parse(text = str2lang(.line)), globalenv()))),
    error = function(error) c("error", gsub("\n", " ", conditionMessage(error)))
  )))
  cat(.reply, "\n")
  flush(stdout())
}
