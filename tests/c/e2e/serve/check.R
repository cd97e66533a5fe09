source("ninf.R")
server <- ninf(Sys.getenv("URL"))
fails <- function(expression, words) grepl(words, tryCatch(expression, error = conditionMessage))
A <- rbind(c(2, 1, -1), c(4, -6, 0), c(-2, 7, 3))
B <- cbind(c(0.1, -2, 9), 1:3)
M <- rbind(1:3, 4:6) / 7
text <- "$(a) \"\u00e9\" %d \\\n"
id <- server$submit("same", list(x = 1))
server$cancel(id)
picked <- server$sweep("picky", data.frame(k = 1:3), keep_errors = TRUE)
stopifnot(
  all.equal(server$call("dgesv", list(a = A, b = B))$b, solve(A, B), tolerance = 1e-12),
  all.equal(server$wait(server$submit("dgesv", list(a = t(A), b = B)))$b, solve(t(A), B), tolerance = 1e-12),
  identical(server$call("rows", list(a = M))$b, t(M)),
  identical(server$call("columns", list(a = M))$b, t(M)),
  identical(server$call("iota", list(n = 3))$v, c(-1, 0, 1)),
  identical(server$call("iota", list(n = 0))$v, numeric()),
  identical(server$call("add", list(a = -2^31, b = -2^31))$sum, -2^32),
  identical(server$call("turn", list(z = c(1 + 2i, 3)))$z, c(-2 + 1i, 3i)),
  is.nan(server$call("same", list(x = NaN))$y),
  identical(server$call("echo", list(text = text))$text, text),
  identical(server$sweep("rows", list(list(a = M), list(a = t(M)))), list(list(b = t(M)), list(b = M))),
  identical(server$call("echoes", list(texts = c("NA", "Inf")))$texts, c("NA", "Inf")),
  fails(server$call("echo", list(text = NA_character_)), "`text` has NA"),
  identical(server$call("echo", list(text = "\xc3\xa9"))$text, "\u00e9"),
  server$call("code", list(c = "N"))$y == 78,
  server$call("floats", list(x = 0.1, v = numeric()))$y == 13421773 / 2^27,
  server$call("floats", list(x = 0, v = as.single(c(0.1, 1))))$y == 13421773 / 2^27,
  fails(server$call("floats", list(x = 0, v = c(0.1, 1))), "as.single"),
  fails(server$call("rows", list(m = 2, n = 3, a = c(M))), "flat"),
  picked[[3]]$y == 30,
  inherits(picked[[2]], "ninfStopped"),
  fails(server$sweep("picky", data.frame(k = 1:2)), "row 2"),
  fails(server$call("add", list(a = 1.5, b = 1)), "`a`"),
  fails(server$call("add", list(a = NA_integer_, b = 1)), "`a` has NA"),
  fails(server$wait(id), "deleted")
)
cat("right\n")
