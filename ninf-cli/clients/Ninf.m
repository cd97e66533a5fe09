classdef Ninf
  % A client of `ninf serve` for Octave and MATLAB. It needs the program curl.
  %
  %   server = Ninf(url);
  %   r = server.call('dgesv', struct('a', A, 'b', b));        % r.b is the solution
  %   id = server.submit('dgesv', struct('a', A, 'b', b));
  %   r = server.wait(id);                                     % or server.cancel(id)
  %   [rs, errors] = server.sweep('f', struct('x', {1, 2, 3}));
  properties (Access = private)
    url
  end

  methods
    function self = Ninf(url)
      self.url = strtrim(char(url));
    end

    function results = call(self, name, args)
      if nargin < 3, args = struct(); end
      results = self.request('POST', ['call/' char(name)], args, false);
    end

    function id = submit(self, name, args)
      if nargin < 3, args = struct(); end
      reply = self.request('POST', ['submit/' char(name)], args, false);
      id = reply.id;
    end

    function results = wait(self, id)
      [results, failure] = self.request('GET', sprintf('calls/%d/wait', id));
      if isempty(failure) || ~strcmp(failure.identifier, 'Ninf:Busy')
        [~, ~] = self.request('DELETE', sprintf('calls/%d', id));
      end
      if ~isempty(failure), error(failure); end
    end

    function cancel(self, id)
      self.request('DELETE', sprintf('calls/%d', id));
    end

    % ROWS is a struct array. Without ERRORS, a row that fails is an error.
    function [results, errors] = sweep(self, name, rows)
      replies = self.request('POST', ['sweep/' char(name)], rows, true);
      [results, errors] = deal(cell(size(rows)));
      for k = 1:numel(rows)
        if isfield(replies{k}, 'results')
          results{k} = replies{k}.results;
        elseif nargout > 1
          errors{k} = replies{k}.error.message;
        else
          error(['Ninf:' replies{k}.error.type], 'row %d: %s', k, replies{k}.error.message);
        end
      end
    end
  end

  methods (Access = private)
    function [reply, failure] = request(self, method, path, rows, is_list)
      address = [self.url '/' path];
      if ~strcmp(regexp(address, '[\w/.:\[\]]+', 'match', 'once'), address)
        error('Ninf:Argument', '"%s" is no URL of a routine', address);
      end
      % These reach curl through the environment, which no shell parses and no other user sees.
      folder = tempname();
      setenv('NINF_FOLDER', folder);
      setenv('NINF_URL', address);
      if ispc()
        [make, echo, in] = deal('mkdir "%NINF_FOLDER%"', 'echo url=%NINF_URL%|', '"%NINF_FOLDER%"\');
      else
        [make, echo, in] = deal('mkdir -m 700 "$NINF_FOLDER"', 'echo "url=$NINF_URL" |', '"$NINF_FOLDER"/');
      end
      if system(make) ~= 0, error('Ninf:File', 'cannot make the folder %s', folder); end
      cleanup = onCleanup(@() Ninf.remove(folder));
      command = [echo ' curl -q -sSg -K - --noproxy "*" -X ' method ' -o ' in 'reply' ...
                 ' -H "Accept: application/x-json-npy" -H "Content-Type: application/x-json-npy"'];
      if nargin > 3
        Ninf.write_body(fullfile(folder, 'body'), rows, is_list);
        command = [command ' -T ' in 'body'];
      end
      [status, text] = system([command ' -w "%{http_code}" 2>&1']);
      if status ~= 0, error('Ninf:Connection', 'cannot reach `ninf serve`: %s', strtok(text, newline())); end
      [reply, failure] = deal(Ninf.read_body(fullfile(folder, 'reply')), []);
      if str2double(text) >= 400
        failure = struct('identifier', ['Ninf:' reply.error.type], 'message', reply.error.message);
        if nargout < 2, error(failure); end
      end
    end
  end

  methods (Static, Hidden)
    function yes = is_text(value)
      yes = ischar(value) && size(value, 1) <= 1 && all(value ~= 0);
    end

    function remove(folder)
      for path = fullfile(folder, {'body', 'reply'})
        if exist(path{1}, 'file'), delete(path{1}); end
      end
      rmdir(folder);
    end

    function write_body(path, rows, is_list)
      if ~isstruct(rows) || ~(is_list || isscalar(rows))
        error('Ninf:Argument', 'give a call one struct, and a sweep a struct array; in `struct`, a list of texts needs {{ }}');
      end
      [objects, arrays, names] = deal(cell(1, numel(rows)), {}, fieldnames(rows));
      for k = 1:numel(rows)
        fields = cell(1, numel(names));
        for j = 1:numel(names)
          value = rows(k).(names{j});
          if isnumeric(value) || islogical(value)
            fields{j} = sprintf('"%s":{"@npy":%d}', names{j}, numel(arrays));
            arrays{end + 1} = full(value);
          elseif Ninf.is_text(value) || (iscell(value) && min(size(value)) <= 1 && all(cellfun(@Ninf.is_text, value)))
            fields{j} = sprintf('"%s":%s', names{j}, jsonencode(value));
          else
            error('Ninf:Argument', '`%s` must be numbers, one row of text without NUL, or a list of such texts', names{j});
          end
        end
        objects{k} = ['{' strjoin(fields, ',') '}'];
      end
      line = strjoin(objects, ',');
      if is_list, line = ['[' line ']']; end
      file = fopen(path, 'w', 'ieee-le', 'UTF-8');
      closer = onCleanup(@() fclose(file));
      fprintf(file, '%s\n', line);
      cellfun(@(it) Ninf.write_npy(file, it), arrays);
    end

    function [codes, classes] = types()
      codes = {'f8', 'f4', 'i1', 'i2', 'i4', 'i8', 'u1', 'u2', 'u4', 'u8', 'b1', 'c16', 'c8'};
      classes = {'double', 'single', 'int8', 'int16', 'int32', 'int64', ...
                 'uint8', 'uint16', 'uint32', 'uint64', 'logical', 'double', 'single'};
    end

    function write_npy(file, array)
      [codes, classes] = Ninf.types();
      [found, shape] = deal(find(strcmp(classes, class(array))), sprintf('%d,', size(array)));
      code = codes{found(1)};
      if ~isreal(array)
        code = codes{found(2)};
        array = [real(array(:)), imag(array(:))].';
      elseif islogical(array)
        array = uint8(array);
      end
      header = sprintf('{''descr'':''<%s'',''fortran_order'':True,''shape'':(%s)}\n', code, shape);
      fwrite(file, [147, double('NUMPY'), 1, 0, mod(numel(header), 256), floor(numel(header) / 256), double(header)]);
      fwrite(file, array, class(array));
    end

    function reply = read_body(path)
      file = fopen(path, 'r', 'ieee-le', 'UTF-8');
      closer = onCleanup(@() fclose(file));
      [line, arrays] = deal(fgetl(file), {});
      while ~isempty(fread(file, 8))
        arrays{end + 1} = Ninf.read_npy(file);
      end
      reply = jsondecode(line);
      if line(1) == '[' && isstruct(reply), reply = num2cell(reply); end
      reply = Ninf.fill(reply, arrays);
    end

    function array = read_npy(file)
      header = fread(file, fread(file, 1, 'uint16'), 'uint8=>char').';
      [codes, classes] = Ninf.types();
      code = regexp(header, '[a-z]\d+', 'match', 'once');
      type = strrep(classes{strcmp(codes, code)}, 'logical', 'uint8');
      shape = str2double(regexp(header(find(header == '(', 1):end), '\d+', 'match'));
      array = fread(file, prod(shape) * (1 + (code(1) == 'c')), ['*' type]);
      if code(1) == 'c'
        array = complex(array(1:2:end), array(2:2:end));
      elseif code(1) == 'b'
        array = logical(array);
      elseif isinteger(array) && all(abs(double(array)) < flintmax())
        % Arithmetic with an integer class rounds, which few would expect of a result.
        array = double(array);
      end
      if numel(shape) < 2
        array = reshape(array, [], 1);
      elseif isempty(strfind(header, 'True'))
        array = permute(reshape(array, fliplr(shape)), numel(shape):-1:1);
      else
        array = reshape(array, shape);
      end
    end

    % Puts the arrays in the places of `{"@npy": K}`.
    function value = fill(value, arrays)
      if iscell(value)
        value = cellfun(@(it) Ninf.fill(it, arrays), value, 'UniformOutput', false);
      elseif isstruct(value) && isscalar(value) && isfield(value, 'x_npy')
        value = arrays{value.x_npy + 1};
      elseif isstruct(value)
        for k = 1:numel(value)
          value(k) = structfun(@(it) Ninf.fill(it, arrays), value(k), 'UniformOutput', false);
        end
      elseif isnumeric(value) && any(value(:) ~= fix(value(:)) | abs(value(:)) >= flintmax())
        error('Ninf:Result', 'jsondecode would round a number in a Rust value; have the routine return plain numbers');
      end
    end
  end
end
