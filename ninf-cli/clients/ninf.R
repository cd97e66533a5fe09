# A client of `ninf serve` for R. It needs the package jsonlite.
#
#   source("ninf.R")
#   server <- ninf(url)
#   r <- server$call("dgesv", list(a = A, b = b))       # r$b is the solution
#   id <- server$submit("dgesv", list(a = A, b = b))
#   r <- server$wait(id)                                # or server$cancel(id)
#   rs <- server$sweep("f", data.frame(x = 1:3))        # or a list of lists
ninf <- function(url) {
  parts <- regmatches(url, regexec("^http://([^:/]+):([0-9]+)(/[0-9a-f]+)", url))[[1]]
  if (length(parts) == 0) stop("give the whole URL that `ninf serve` printed")

  to_npy <- function(x) {
    code <- c(double = "f8", integer = "i4", logical = "b1", complex = "c16")[[typeof(x)]]
    is_single <- isTRUE(attr(x, "Csingle"))
    if (is_single) code <- "f4"
    shape <- paste0(if (is.null(dim(x))) length(x) else dim(x), ",", collapse = "")
    header <- sprintf("{'descr':'<%s','fortran_order':True,'shape':(%s)}\n", code, shape)
    data <- if (is.logical(x)) as.raw(x) else writeBin(as.vector(x), raw(), if (is_single) 4L else NA, "little")
    length <- writeBin(nchar(header), raw(), size = 2, endian = "little")
    c(as.raw(147), charToRaw("NUMPY"), as.raw(c(1, 0)), length, charToRaw(header), data)
  }

  from_npy <- function(from) {
    read <- function(what, n, size, ...) readBin(from, what, n, size, endian = "little", ...)
    header <- rawToChar(read("raw", read("integer", 1, 2, signed = FALSE), 1))
    code <- regmatches(header, regexpr("[a-z][0-9]+", header))
    sizes <- sub(".*[(]", "", header)
    shape <- as.numeric(regmatches(sizes, gregexpr("[0-9]+", sizes))[[1]])
    n <- prod(shape)
    size <- as.integer(substring(code, 2))
    x <- switch(substr(code, 1, 1),
      f = read("double", n, size),
      b = read("raw", n, 1) != 0,
      c = {
        halves <- matrix(read("double", 2 * n, size / 2), 2)
        complex(n, halves[1, ], halves[2, ])
      },
      {
        # R's own integers have 32 bits, and the lowest of them means NA.
        bytes <- matrix(as.numeric(read("raw", n * size, 1)), size)
        is_negative <- startsWith(code, "i") & bytes[size, ] >= 128
        bytes[, is_negative] <- 255 - bytes[, is_negative]
        x <- colSums(bytes * 256^(seq_len(size) - 1))
        if (any(x >= 2^53)) stop("a result has an integer of 2^53 or more, which R may round")
        ifelse(is_negative, -x - 1, x) + 0
      }
    )
    if (length(shape) < 2) x else if (grepl("True", header)) array(x, shape) else aperm(array(x, rev(shape)))
  }

  # The JSON and the files of one call's arguments, or of a list of them.
  to_body <- function(rows, is_list) {
    files <- list()
    field <- function(x, name) {
      if (is.factor(x)) x <- as.character(x)
      # In the C locale, R would send UTF-8 as "<c3><a9>".
      if (is.character(x) && length(x) > 0 && !l10n_info()$`Latin-1`) {
        Encoding(x) <- ifelse(Encoding(x) == "unknown" & validUTF8(x), "UTF-8", Encoding(x))
      }
      if (is.null(x) || (is.character(x) && !anyNA(x))) return(x)
      if (!typeof(x) %in% c("double", "integer", "logical", "complex", "character") || inherits(x, "integer64")) {
        stop(sprintf("`%s` must be a plain vector or array; try `as.matrix` or `as.numeric`", name), call. = FALSE)
      }
      if (any(is.na(x) & !is.nan(x))) stop(sprintf("`%s` has NA", name), call. = FALSE)
      files[[length(files) + 1]] <<- to_npy(x)
      list(`@npy` = length(files) - 1L)
    }
    object <- function(row) {
      if (length(row) > 0 && is.null(names(row))) stop("give a call a list with names, and a sweep a data frame or a list of those", call. = FALSE)
      structure(Map(field, row, names(row)), names = as.character(names(row)))
    }
    all <- if (is_list) unname(lapply(rows, object)) else object(rows)
    line <- jsonlite::toJSON(all, auto_unbox = TRUE, null = "null", na = "null")
    c(charToRaw(enc2utf8(paste0(line, "\n"))), unlist(files))
  }

  from_body <- function(bytes) {
    end <- c(grepRaw("\n", bytes, fixed = TRUE), length(bytes))[1]
    line <- rawToChar(bytes[seq_len(end)])
    Encoding(line) <- "UTF-8"
    from <- rawConnection(bytes)
    on.exit(close(from))
    seek(from, end)
    arrays <- list()
    while (length(readBin(from, "raw", 8)) > 0) arrays[[length(arrays) + 1]] <- from_npy(from)
    # jsonlite's own simplifying would make numbers of the texts "NA" and "Inf".
    fill <- function(x) {
      if (is.numeric(x) && abs(x) >= 2^53) stop("a Rust value has a number beyond 2^53, which R may round")
      if (!is.list(x)) return(x)
      if (!is.null(x[["@npy"]])) return(arrays[[x[["@npy"]] + 1]])
      is_texts <- length(x) > 0 && is.null(names(x)) && all(vapply(x, is.character, TRUE))
      if (is_texts) unlist(x) else lapply(x, fill)
    }
    fill(jsonlite::parse_json(line))
  }

  as_error <- function(error) errorCondition(error$message, class = c(paste0("ninf", error$type), "ninfError"))

  request <- function(method, path, body = raw()) {
    head <- sprintf(
      "%s %s/%s HTTP/1.1\r\nHost: %s\r\nContent-Type: %5$s\r\nAccept: %5$s\r\nContent-Length: %6$.0f\r\n\r\n",
      method, parts[4], utils::URLencode(path), parts[2], "application/x-json-npy", length(body)
    )
    socket <- tryCatch(
      socketConnection(parts[2], as.integer(parts[3]), blocking = TRUE, open = "r+b", timeout = 30 * 86400),
      error = function(e) stop("cannot reach `ninf serve`; check that it runs, and your ssh tunnel", call. = FALSE)
    )
    on.exit(close(socket))
    writeBin(c(charToRaw(head), body), socket)
    head <- raw()
    while (!identical(utils::tail(head, 4), charToRaw("\r\n\r\n"))) {
      byte <- readBin(socket, "raw", 1)
      if (length(byte) == 0) stop("`ninf serve` closed the connection", call. = FALSE)
      head <- c(head, byte)
    }
    head <- rawToChar(head)
    size <- as.numeric(sub(".*content-length: ([0-9]+).*", "\\1", head))
    bytes <- readBin(socket, "raw", size)
    if (length(bytes) < size) stop("`ninf serve` closed the connection", call. = FALSE)
    reply <- from_body(bytes)
    if (as.integer(substr(head, 10, 12)) >= 400) stop(as_error(reply$error))
    reply
  }

  cancel <- function(id) invisible(request("DELETE", sprintf("calls/%.0f", id)))

  list(
    call = function(name, args = list()) request("POST", paste0("call/", name), to_body(args, FALSE)),
    submit = function(name, args = list()) request("POST", paste0("submit/", name), to_body(args, FALSE))$id,
    cancel = cancel,
    wait = function(id) {
      reply <- tryCatch(request("GET", sprintf("calls/%.0f/wait", id)), ninfError = identity)
      if (!inherits(reply, "ninfBusy")) try(cancel(id), silent = TRUE)
      if (inherits(reply, "ninfError")) stop(reply)
      reply
    },
    # With `keep_errors`, a row that fails has its error in the place of its results.
    sweep = function(name, rows, keep_errors = FALSE) {
      if (is.data.frame(rows)) {
        row <- function(k) lapply(rows, function(it) if (is.matrix(it)) it[k, ] else it[[k]])
        rows <- lapply(seq_len(nrow(rows)), row)
      }
      replies <- request("POST", paste0("sweep/", name), to_body(rows, TRUE))
      Map(function(reply, k) {
        if (is.null(reply$error)) return(reply$results)
        reply$error$message <- sprintf("row %d: %s", k, reply$error$message)
        if (keep_errors) as_error(reply$error) else stop(as_error(reply$error))
      }, replies, seq_along(replies))
    }
  )
}
