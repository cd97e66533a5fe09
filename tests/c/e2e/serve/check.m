server = Ninf(getenv('URL'));
A = [2 1 -1; 4 -6 0; -2 7 3];
b = [0.1; -2; 9];
r = server.call('dgesv', struct('a', A, 'b', b));
assert(r.b, A \ b, 1e-12);
assert(r.info, 0);
r = server.wait(server.submit('dgesv', struct('a', A.', 'b', [b, 2 * b])));
assert(r.b, A.' \ [b, 2 * b], 1e-12);

M = [1 2 3; 4 5 6] / 7;
assert(server.call('rows', struct('a', M)).b, M.');
assert(server.call('columns', struct('a', M)).b, M.');
assert(server.call('iota', struct('n', 3)).v, [-1; 0; 1]);
assert(server.call('iota', struct('n', 0)).v, zeros(0, 1));
assert(server.call('turn', struct('z', [1 + 2i, 3])).z, [-2 + 1i; 3i]);
assert(server.call('same', struct('x', NaN)).y, NaN);
text = sprintf('$(a) "é" %%d \\\n');
assert(server.call('echo', struct('text', text)).text, text);

rs = server.sweep('rows', struct('a', {M, M.', 5}));
assert(cellfun(@(it) it.b, rs, 'UniformOutput', false), {M.', M, 5});
[rs, errors] = server.sweep('picky', struct('k', {1, 2, 3}));
assert(rs{3}.y == 30 && isempty(rs{2}) && isempty(errors{1}) && ~isempty(errors{2}));
fail("server.sweep('picky', struct('k', {1, 2}))", 'row 2');
fail("server.call('add', struct('a', 1.5, 'b', 1))", '`a`');
id = server.submit('same', struct('x', 1));
server.cancel(id);
fail('server.wait(id)', 'deleted');
disp('right');
