import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.lang.reflect.Array;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A client of {@code ninf serve} for Java 17 or later.
 *
 * <pre>
 * Ninf server = new Ninf(url);
 * double[][] x = (double[][]) server.call("dgesv", Map.of("a", a, "b", b)).get("b");
 * long id = server.submit("dgesv", Map.of("a", a, "b", b));
 * Map&lt;String, Object&gt; results = server.await(id);           // or server.cancel(id)
 * List&lt;Ninf.Row&gt; rows = server.sweep("f", List.of(Map.of("x", 1), Map.of("x", 2)));
 * </pre>
 *
 * <p>{@code a[i][j]} is row i and column j. Results are Double, Long, Boolean or String, or arrays of double, long or
 * boolean. A complex number is an array of its two parts.
 */
public final class Ninf {
    /** A request that was refused, or a call that failed. */
    public static final class Failure extends IOException {
        private static final long serialVersionUID = 1;
        public final String type;

        Failure(Map<String, Object> error) {
            super((String) error.get("message"));
            type = (String) error.get("type");
        }
    }

    /** One call of a sweep. */
    public record Row(Map<String, Object> values, Failure failure) {
        public Map<String, Object> results() throws Failure {
            if (failure != null) throw failure;
            return values;
        }
    }

    private static final String MEDIA_TYPE = "application/x-json-npy";
    private final HttpClient client =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).proxy(HttpClient.Builder.NO_PROXY).build();
    private final String url;

    public Ninf(String url) {
        this.url = url.strip();
    }

    public Map<String, Object> call(String name, Map<String, ?> args) throws IOException, InterruptedException {
        return object(request("POST", "call/" + name, args));
    }

    public long submit(String name, Map<String, ?> args) throws IOException, InterruptedException {
        return (Long) object(request("POST", "submit/" + name, args)).get("id");
    }

    public Map<String, Object> await(long id) throws IOException, InterruptedException {
        Row row;
        try {
            row = new Row(object(request("GET", "calls/" + id + "/wait", null)), null);
        } catch (Failure failure) {
            if (failure.type.equals("Busy")) throw failure;
            row = new Row(null, failure);
        }
        try {
            cancel(id);
        } catch (Failure deleted) {
            // Another thread has cancelled it.
        }
        return row.results();
    }

    public void cancel(long id) throws IOException, InterruptedException {
        request("DELETE", "calls/" + id, null);
    }

    public List<Row> sweep(String name, List<? extends Map<String, ?>> rows) throws IOException, InterruptedException {
        List<Row> all = new ArrayList<>();
        for (Object reply : (List<?>) request("POST", "sweep/" + name, rows)) {
            Map<String, Object> error = object(object(reply).get("error"));
            all.add(new Row(object(object(reply).get("results")), error == null ? null : new Failure(error)));
        }
        return all;
    }

    @SuppressWarnings("unchecked")
    private static Map<String, Object> object(Object json) {
        return (Map<String, Object>) json;
    }

    private Object request(String method, String path, Object json) throws IOException, InterruptedException {
        ByteArrayOutputStream body = new ByteArrayOutputStream();
        if (json != null) {
            List<byte[]> files = new ArrayList<>();
            body.write((toJson(json, files) + "\n").getBytes(StandardCharsets.UTF_8));
            files.forEach(body::writeBytes);
        }
        HttpRequest request = HttpRequest.newBuilder(URI.create(url + "/" + path.replaceAll("[^\\p{L}\\w/.:]", "%20")))
                .headers("Content-Type", MEDIA_TYPE, "Accept", MEDIA_TYPE)
                .method(method, HttpRequest.BodyPublishers.ofByteArray(body.toByteArray())).build();
        HttpResponse<byte[]> response = client.send(request, HttpResponse.BodyHandlers.ofByteArray());
        Object reply = new Reader(response.body()).value();
        if (response.statusCode() >= 400) throw new Failure(object(object(reply).get("error")));
        return reply;
    }

    private static String toJson(Object value, List<byte[]> files) {
        if (value instanceof Map<?, ?> map) {
            StringJoiner all = new StringJoiner(",", "{", "}");
            map.forEach((name, it) -> all.add(toJson(name.toString(), files) + ":" + toJson(it, files)));
            return all.toString();
        } else if (value instanceof CharSequence || value instanceof Character) {
            StringBuilder text = new StringBuilder("\"");
            value.toString().chars().forEach(it -> text.append(String.format("\\u%04x", it)));
            return text + "\"";
        } else if (value instanceof Float || value instanceof Double) {
            double real = ((Number) value).doubleValue();
            return Double.isFinite(real) ? "" + real : "\"" + real + "\"";
        } else if (value == null || value instanceof Number || value instanceof Boolean) {
            return "" + value;
        } else if (files != null && value.getClass().getName().matches("\\[+D")) {
            files.add(toNpy(value));
            return "{\"pairs\":true,\"@npy\":" + (files.size() - 1) + "}";
        }
        Object array = value instanceof List<?> list ? list.toArray() : value;
        StringJoiner all = new StringJoiner(",", "[", "]");
        for (int at = 0; at < Array.getLength(array); at++) {
            // A file can stand for a whole argument, but not for a part of one.
            Object item = Array.get(array, at);
            all.add(toJson(item, item instanceof Map ? files : null));
        }
        return all.toString();
    }

    private static byte[] toNpy(Object array) {
        int[] shape = new int[array.getClass().getName().length() - 1];
        List<Object> level = List.of(array);
        for (int axis = 0; axis < shape.length; axis++) {
            int size = shape[axis] = level.isEmpty() ? 0 : Array.getLength(level.get(0));
            if (level.stream().anyMatch(it -> Array.getLength(it) != size)) {
                throw new IllegalArgumentException("the rows of an array differ in length");
            }
            if (axis + 1 < shape.length) level = level.stream().flatMap(it -> Arrays.stream((Object[]) it)).toList();
        }
        String sizes = Arrays.toString(shape).replaceAll("[\\[\\]]", "");
        byte[] header = ("{'descr':'<f8','fortran_order':False,'shape':(" + sizes + ",)}\n").getBytes(StandardCharsets.UTF_8);
        int length = Math.toIntExact(10 + header.length + 8L * level.size() * shape[shape.length - 1]);
        ByteBuffer file = ByteBuffer.allocate(length).order(ByteOrder.LITTLE_ENDIAN);
        file.put(new byte[] {(byte) 147, 'N', 'U', 'M', 'P', 'Y', 1, 0}).putShort((short) header.length).put(header);
        var numbers = file.asDoubleBuffer();
        level.forEach(row -> numbers.put((double[]) row));
        return file.array();
    }

    /** Reads a line of JSON, with the arrays that follow it in their places. */
    private static final class Reader {
        private static final Pattern TOKEN = Pattern.compile("\"(?:[^\"\\\\]++|\\\\.)*+\"|[\\[\\]{}]|[-+.\\w]+");
        private static final Pattern ESCAPE = Pattern.compile("\\\\(u....|.)");
        private static final Pattern HEADER = Pattern.compile("([a-z])(\\d+).*(True|False).*\\((.*)\\)");
        private final List<Object> arrays = new ArrayList<>();
        private final ByteBuffer bytes;
        private final Matcher tokens;

        Reader(byte[] body) {
            bytes = ByteBuffer.wrap(body).order(ByteOrder.LITTLE_ENDIAN);
            while (bytes.hasRemaining() && bytes.get() != '\n') {}
            tokens = TOKEN.matcher(new String(body, 0, bytes.position(), StandardCharsets.UTF_8));
            while (bytes.hasRemaining()) arrays.add(npy());
            tokens.find();
        }

        private boolean goesOn() {
            return tokens.find() && !"]}".contains(tokens.group());
        }

        /** The value that starts with the present token. */
        Object value() {
            String token = tokens.group();
            if (token.equals("[")) {
                List<Object> list = new ArrayList<>();
                while (goesOn()) list.add(value());
                return list;
            } else if (token.equals("{")) {
                Map<String, Object> map = new LinkedHashMap<>();
                while (goesOn()) map.put((String) value(), tokens.find() ? value() : null);
                return map.get("@npy") instanceof Long at ? arrays.get(at.intValue()) : map;
            } else if (token.startsWith("\"")) {
                return ESCAPE.matcher(token.substring(1, token.length() - 1)).replaceAll(it -> {
                    String code = it.group(1);
                    char plain = code.length() > 1 ? (char) Integer.parseInt(code.substring(1), 16)
                            : "\b\f\n\r\t\"\\/".charAt("bfnrt\"\\/".indexOf(code));
                    return Matcher.quoteReplacement("" + plain);
                });
            } else if (token.matches("-?\\d+")) {
                var integer = new java.math.BigInteger(token);
                return integer.bitLength() < 64 ? (Object) integer.longValue() : integer;
            }
            return token.equals("null") ? null : token.matches("true|false") ? (Object) token.equals("true") : Double.valueOf(token);
        }

        private Object npy() {
            byte[] text = new byte[bytes.position(bytes.position() + 8).getShort()];
            bytes.get(text);
            var header = HEADER.matcher(new String(text, StandardCharsets.UTF_8)).results().findFirst().orElseThrow();
            char kind = header.group(1).charAt(0);
            int size = Integer.parseInt(header.group(2)), step = size;
            int[] shape = Pattern.compile("\\d+").matcher(header.group(4)).results().mapToInt(it -> Integer.parseInt(it.group())).toArray();
            int[] steps = new int[shape.length];
            for (int k = 0; k < shape.length; k++) {
                int axis = header.group(3).equals("True") ? k : shape.length - 1 - k;
                steps[axis] = step;
                step *= shape[axis];
            }
            Class<?> type = kind == 'b' ? boolean.class : kind == 'f' ? double.class : kind == 'c' ? double[].class : long.class;
            Object array = part(new Layout(kind, size, type, shape, steps), 0, bytes.position());
            bytes.position(bytes.position() + step);
            return array;
        }

        private record Layout(char kind, int size, Class<?> type, int[] shape, int[] steps) {}

        private Object part(Layout it, int axis, int at) {
            if (axis == it.shape.length) return element(it.kind, it.size, at);
            Class<?> type = it.type;
            for (int inner = axis + 1; inner < it.shape.length; inner++) type = type.arrayType();
            Object array = Array.newInstance(type, it.shape[axis]);
            for (int k = 0; k < it.shape[axis]; k++) Array.set(array, k, part(it, axis + 1, at + k * it.steps[axis]));
            return array;
        }

        private Object element(char kind, int size, int at) {
            if (kind == 'b') return bytes.get(at) != 0;
            if (kind == 'f') return size == 8 ? bytes.getDouble(at) : bytes.getFloat(at);
            if (kind == 'c') return new double[] {(Double) element('f', size / 2, at), (Double) element('f', size / 2, at + size / 2)};
            long integer = size == 8 ? bytes.getLong(at) : size == 4 ? bytes.getInt(at) : size == 2 ? bytes.getShort(at) : bytes.get(at);
            if (kind == 'u' && size == 8 && integer < 0) throw new ArithmeticException("a result is beyond a long");
            return kind == 'u' && size < 8 ? integer & (1L << 8 * size) - 1 : integer;
        }
    }
}
