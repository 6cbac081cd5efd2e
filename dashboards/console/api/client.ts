// The API's methods, over Connect's JSON.
import type { MessageJsonType } from "@bufbuild/protobuf";
import type { GenServiceMethods } from "@bufbuild/protobuf/codegenv2";
import type { LoginService } from "./gen/glassbox/v1/login_pb";
import type { ReviewService } from "./gen/glassbox/v1/review_pb";
import { send } from "./http";

function client<Methods extends GenServiceMethods>(service: string) {
  return async <Name extends keyof Methods & string>(
    name: Name,
    request: MessageJsonType<Methods[Name]["input"]>,
    signal?: AbortSignal,
  ): Promise<MessageJsonType<Methods[Name]["output"]>> => {
    const response = await send(`glassbox.v1.${service}/${name.charAt(0).toUpperCase()}${name.slice(1)}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", "Connect-Protocol-Version": "1" },
      body: JSON.stringify(request),
      signal,
    });
    return response.json();
  };
}

export const review = client<(typeof ReviewService)["method"]>("ReviewService");
export const logins = client<(typeof LoginService)["method"]>("LoginService");
